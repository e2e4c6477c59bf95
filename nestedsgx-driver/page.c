// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The life of an enclave's pages. */
#include <linux/slab.h>

#include "monitor.h"
#include "page.h"

#define GFP_RECORD		(GFP_KERNEL_ACCOUNT | NSGX_GFP_MAY_FAIL)

/**
 * nsgx_page_new() - Make the record of a page that is about to be added
 * @enclave:	the enclave, whose lock need not be held
 * @address:	the page's address, which this reserves
 * @type:	its type
 * @max_access:	the VM_ACCESS_FLAGS that it may be mapped with
 *
 * Lookups do not find the page until nsgx_page_arrived(). Its slot in the xarray is
 * reserved here, so that nsgx_page_arrived() cannot fail.
 *
 * Return: the page, -EBUSY if there is one at @address, or -ENOMEM.
 */
struct nsgx_page *nsgx_page_new(struct nsgx_enclave *enclave, unsigned long address,
				enum sgx_page_type type, vm_flags_t max_access)
{
	struct nsgx_page *page __free(kfree) = NULL;
	int version, err;

	page = kmalloc(sizeof(*page), GFP_RECORD);
	if (!page)
		return ERR_PTR(-ENOMEM);
	version = ida_alloc(&enclave->versions, GFP_RECORD);
	if (version < 0)
		return ERR_PTR(-ENOMEM);
	err = xa_insert(&enclave->pages, PFN_DOWN(address), NULL, GFP_RECORD);
	if (!err && !nsgx_memory_acquire(enclave->share)) {
		xa_release(&enclave->pages, PFN_DOWN(address));
		err = -ENOMEM;
	}
	if (err) {
		ida_free(&enclave->versions, version);
		return ERR_PTR(err);
	}
	*page = (struct nsgx_page){
		.address = address,
		.version = version,
		.type = type,
		.max_access = max_access,
	};
	return_ptr(page);
}

/* Frees the record of a page that was never added or was removed. Its version slot is empty. */
void nsgx_page_free(struct nsgx_enclave *enclave, struct nsgx_page *page)
{
	if (page->resident)
		nsgx_page_left(enclave, page);
	xa_erase(&enclave->pages, PFN_DOWN(page->address));
	ida_free(&enclave->versions, page->version);
	nsgx_share_add(enclave->share, NSGX_PAGES, -1);
	kfree(page);
}

/*
 * Makes the call for an SECS or a version array. Those cannot be evicted, so they may fill only half
 * of the EPC that is in no reserve.
 */
nsgx_result_t __nsgx_call_taking_fixed(struct nsgx_share *share, u32 call,
				       struct nestedsgx_head *request, size_t size)
{
	long most = (nsgx_limits.epc_pages - nsgx_total(NSGX_RESERVED)) / 2;
	nsgx_result_t result;

	if (!nsgx_share_acquire(share, NSGX_FIXED, 1, most - nsgx_total(NSGX_FIXED))) {
		nsgx_log("No page can be added: this user or control group has its share of the SECSs and version arrays, which stay in the EPC");
		return NSGX_NO_MEMORY;
	}
	result = __nsgx_call_taking_one(share, call, request, size);
	if (result)
		nsgx_share_add(share, NSGX_FIXED, -1);
	return result;
}

static nsgx_result_t add_version_array(struct nsgx_enclave *enclave)
{
	struct nestedsgx_epa request = { .enclave = enclave->handle };
	u32 number = enclave->version_array_count;
	nsgx_result_t result;

	guard(unthrottled)();
	if (xa_reserve(&enclave->version_arrays, number, GFP_RECORD))
		return NSGX_NO_MEMORY;
	result = nsgx_call_taking_fixed(enclave->share, EPA, &request);
	if (result)
		return nsgx_refused("EPA", &request.head, result);

	xa_store(&enclave->version_arrays, number, xa_mk_value(request.page), GFP_KERNEL);
	enclave->version_array_count++;
	return NSGX_OK;
}

/*
 * Makes sure that a version array has a slot for a new page. This cannot wait until the page is
 * evicted, because the EPC is then full and has no room for another version array. A resident
 * launch evicts nothing, and so needs none.
 */
nsgx_result_t nsgx_page_prepare(struct nsgx_enclave *enclave, const struct nsgx_page *page)
{
	nsgx_result_t result = NSGX_OK;

	lockdep_assert_held(&enclave->lock);
	if (nsgx_launch_is_resident())
		return NSGX_OK;
	while (!result && enclave->version_array_count <= page->version / NESTEDSGX_VERSION_SLOTS)
		result = add_version_array(enclave);
	return result;
}

static void note_oldest(struct nsgx_enclave *enclave)
{
	struct nsgx_page *page = list_first_entry_or_null(&enclave->by_age, struct nsgx_page, link);

	WRITE_ONCE(enclave->oldest, page ? page->arrival : U64_MAX);
}

/* Records that EADD, EAUG or ELDU has put @page into the EPC, or that it is queued for EADD. */
void nsgx_page_arrived(struct nsgx_enclave *enclave, struct nsgx_page *page, u32 epc_page)
{
	lockdep_assert_held(&enclave->lock);
	page->resident = true;
	page->epc_page = epc_page;
	page->arrival = atomic64_fetch_inc(&nsgx_usage.arrivals);
	list_add_tail(&page->link, &enclave->by_age);
	note_oldest(enclave);
	enclave->resident++;
	atomic_long_inc(&nsgx_usage.resident);
	xa_store(&enclave->pages, PFN_DOWN(page->address), page, GFP_KERNEL);
}

/* Records that EWB or EREMOVE has taken @page out of the EPC. */
void nsgx_page_left(struct nsgx_enclave *enclave, struct nsgx_page *page)
{
	lockdep_assert_held(&enclave->lock);
	page->resident = false;
	list_del(&page->link);
	note_oldest(enclave);
	enclave->resident--;
	atomic_long_dec(&nsgx_usage.resident);
	nsgx_share_add(enclave->share, NSGX_EPC, -1);
}

static nsgx_result_t eaug(struct nsgx_enclave *enclave, struct nsgx_page *page)
{
	struct nestedsgx_eaug request = { .enclave = enclave->handle, .linear = page->address };
	nsgx_result_t result = nsgx_call_taking_one(enclave->share, EAUG, &request);

	if (result)
		return nsgx_refused("EAUG", &request.head, result);
	page->augmented = true;
	nsgx_page_arrived(enclave, page, request.page);
	return NSGX_OK;
}

/*
 * Adds a page at @address, where there is none. Any mapping may have it, since the enclave
 * decides its rights: see sgx_encl_eaug_page() in Linux's arch/x86/kernel/cpu/sgx/encl.c.
 */
nsgx_result_t nsgx_page_augment(struct nsgx_enclave *enclave, unsigned long address)
{
	struct nsgx_page *page;
	nsgx_result_t result;

	if (nsgx_enclave_stage(enclave) != NSGX_INITIALIZED ||
	    !nsgx_enclave_contains(enclave, address) || nsgx_launch_is_resident())
		return NSGX_NO_PAGE;
	scoped_guard(unthrottled)
		page = nsgx_page_new(enclave, address, SGX_PAGE_TYPE_REG, VM_ACCESS_FLAGS);
	if (IS_ERR(page))
		return NSGX_NO_MEMORY;
	result = nsgx_page_prepare(enclave, page) ?: eaug(enclave, page);
	if (result)
		nsgx_page_free(enclave, page);
	return nsgx_growing(result);
}

/* Runs EREMOVE on pages for which it should not fail. Returns how many were removed. */
u32 nsgx_pages_remove(struct nsgx_enclave *enclave, const u32 *list, u32 count)
{
	struct nestedsgx_eremove request = {
		.enclave = enclave->handle,
		.list = __pa(list),
		.count = count,
	};

	if (nsgx_call(EREMOVE, &request))
		pr_err_ratelimited("EREMOVE failed and EPC pages are lost: %s; %s\n",
				   nestedsgx_status_text(request.head.status),
				   nestedsgx_detail_text(request.head.detail));
	return request.done;
}

/* Appends a page to @list, and removes all its pages once it is full. Returns the new length. */
static u32 remove_later(struct nsgx_enclave *enclave, u32 *list, u32 count, u32 epc_page)
{
	list[count++] = epc_page;
	if (count < NESTEDSGX_MAX_BATCH)
		return count;
	nsgx_pages_remove(enclave, list, count);
	return 0;
}

/* Ends an enclave that has no address space and no queue left. */
void nsgx_pages_destroy(struct nsgx_enclave *enclave)
{
	u32 *list = kmalloc_array(NESTEDSGX_MAX_BATCH, sizeof(*list), GFP_KERNEL | __GFP_NOFAIL);
	long fixed = enclave->version_array_count + 1;
	struct nsgx_page *page;
	unsigned long index;
	u32 count = 0;
	void *array;

	guard(mutex)(&enclave->lock);
	xa_for_each(&enclave->pages, index, page) {
		if (page->resident)
			count = remove_later(enclave, list, count, page->epc_page);
		kfree(page);
		cond_resched();
	}
	xa_for_each(&enclave->version_arrays, index, array)
		count = remove_later(enclave, list, count, xa_to_value(array));
	list[count++] = enclave->secs_page;
	nsgx_pages_remove(enclave, list, count);
	kfree(list);

	xa_destroy(&enclave->pages);
	INIT_LIST_HEAD(&enclave->by_age);
	note_oldest(enclave);
	atomic_long_sub(enclave->resident, &nsgx_usage.resident);
	atomic_long_sub(enclave->evicted, &nsgx_usage.evicted);
	nsgx_share_add(enclave->share, NSGX_EPC, -(enclave->resident + fixed));
	nsgx_share_add(enclave->share, NSGX_FIXED, -fixed);
	nsgx_share_add(enclave->share, NSGX_PAGES, -(enclave->resident + enclave->evicted));
}
