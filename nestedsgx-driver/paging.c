// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Moves one enclave's pages between the EPC and its backing file, which Linux can swap. */
#include <linux/io.h>
#include <linux/pagemap.h>
#include <linux/random.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>

#include "monitor.h"
#include "paging.h"
#include "space.h"

/* A long batch moves at most this fraction of the EPC, so that several sweeps fit side by side. */
#define LONGEST_BATCH_SHARE	16

/* Bounds the walk along the list to the first page of a batch. */
#define MAX_SKIPPED_PAGES	4096

/**
 * struct transfer - The pages of one EWB or ELDU
 * @entries:	the call's list, at the start of the one allocation that holds the four arrays
 * @pages:	the pages
 * @contents:	their places in the backing file, each with a reference
 * @epc_pages:	the list of the EBLOCK and ETRACK before an EWB
 * @count:	how many pages there are
 * @capacity:	how many there may be
 */
struct transfer {
	struct nestedsgx_paging_entry *entries;
	struct nsgx_page **pages;
	struct page **contents;
	u32 *epc_pages;
	u32 count;
	u32 capacity;
};

/* The most pages that are evicted or loaded at once, for a long load or a sweep. */
u32 nsgx_longest_batch(void)
{
	return clamp(nsgx_limits.epc_pages / LONGEST_BATCH_SHARE, NSGX_PAGING_BATCH / 2,
		     NESTEDSGX_MAX_BATCH);
}

/* Allocates the arrays, for fewer pages if memory is short. Returns false if even that fails. */
static bool begin_transfer(struct transfer *transfer, u32 capacity)
{
	size_t each = sizeof(*transfer->entries) + 2 * sizeof(void *) + sizeof(u32);
	void *arrays = NULL;

	/*
	 * The list must be aligned to the size of an entry, and kmalloc() aligns a power of two to
	 * its size.
	 */
	if (capacity > NSGX_PAGING_BATCH)
		arrays = kmalloc(roundup_pow_of_two(capacity * each), GFP_KERNEL | NSGX_GFP_OPTIONAL);
	if (!arrays) {
		capacity = umin(capacity, NSGX_PAGING_BATCH);
		arrays = kmalloc(roundup_pow_of_two(capacity * each), GFP_KERNEL);
	}
	if (!arrays)
		return false;

	*transfer = (struct transfer){ .entries = arrays, .capacity = capacity };
	transfer->pages = (void *)(transfer->entries + capacity);
	transfer->contents = (void *)(transfer->pages + capacity);
	transfer->epc_pages = (void *)(transfer->contents + capacity);
	return true;
}

static void release_contents(struct transfer *transfer)
{
	release_pages(transfer->contents, transfer->count);
	transfer->count = 0;
}

static void end_transfer(struct transfer *transfer)
{
	release_contents(transfer);
	kfree(transfer->entries);
}

/* Takes over the reference to @content, the page's place in the backing file, unless it is an error. */
static nsgx_result_t append(struct nsgx_enclave *enclave, struct transfer *transfer,
			    struct nsgx_page *page, struct page *content)
{
	void *array = xa_load(&enclave->version_arrays, page->version / NESTEDSGX_VERSION_SLOTS);

	if (IS_ERR(content))
		return PTR_ERR(content) == -EIO ? NSGX_FAILED : NSGX_NO_MEMORY;

	transfer->pages[transfer->count] = page;
	transfer->contents[transfer->count] = content;
	transfer->entries[transfer->count++] = (struct nestedsgx_paging_entry){
		.content = page_to_phys(content),
		.version_page = xa_to_value(array),
		.version_slot = page->version % NESTEDSGX_VERSION_SLOTS,
	};
	return NSGX_OK;
}

/* ETRACK: waits until no thread can still use the pages' old mappings, for up to one tick. */
nsgx_result_t nsgx_track(struct nsgx_enclave *enclave, const u32 *list, u32 count)
{
	struct nestedsgx_page_list request = {
		.enclave = enclave->handle,
		.list = __pa(list),
		.count = count,
	};

	return nsgx_refused("ETRACK", &request.head, nsgx_call(ETRACK, &request));
}

/* Unmaps, blocks and tracks the pages. Adjacent pages share one TLB shootdown. */
static nsgx_result_t block(struct nsgx_enclave *enclave, struct transfer *transfer)
{
	struct nestedsgx_page_list request = {
		.enclave = enclave->handle,
		.list = __pa(transfer->epc_pages),
		.count = transfer->count,
	};
	u32 first = 0;
	nsgx_result_t result;

	for (u32 i = 0; i < transfer->count; i++) {
		unsigned long end = transfer->pages[i]->address + PAGE_SIZE;

		transfer->epc_pages[i] = transfer->pages[i]->epc_page;
		transfer->entries[i].page = transfer->pages[i]->epc_page;
		if (i + 1 < transfer->count && transfer->pages[i + 1]->address == end)
			continue;
		nsgx_space_invalidate_all(enclave, transfer->pages[first]->address, end);
		first = i + 1;
	}
	result = nsgx_call(EBLOCK, &request);
	if (result)
		return nsgx_refused("EBLOCK", &request.head, result);
	return nsgx_track(enclave, transfer->epc_pages, transfer->count);
}

static nsgx_result_t write_back(struct nsgx_enclave *enclave, struct transfer *transfer)
{
	struct nestedsgx_paging request = {
		.enclave = enclave->handle,
		.list = __pa(transfer->entries),
		.count = transfer->count,
	};
	nsgx_result_t result = nsgx_call(EWB, &request);

	for (u32 i = 0; i < request.done; i++) {
		set_page_dirty(transfer->contents[i]);
		nsgx_page_left(enclave, transfer->pages[i]);
		transfer->pages[i]->pcmd = transfer->entries[i].pcmd;
	}
	enclave->evicted += request.done;
	enclave->evictions += request.done;
	atomic_long_add(request.done, &nsgx_usage.evicted);
	return nsgx_refused("EWB", &request.head, result);
}

/*
 * Chooses the first page of a batch at random among the old ones. If the oldest always went first,
 * a loop over a little more memory than the EPC would always lose the pages that it needs next.
 */
static struct nsgx_page *first_to_go(struct nsgx_enclave *enclave, u64 latest)
{
	u32 choices = umin(latest - enclave->oldest + 1, MAX_SKIPPED_PAGES);
	u64 earliest = enclave->oldest + get_random_u32_below(choices);
	struct nsgx_page *page;

	list_for_each_entry(page, &enclave->by_age, link) {
		if (page->arrival > latest)
			break;
		if (page->arrival >= earliest)
			return page;
	}
	return list_first_entry(&enclave->by_age, struct nsgx_page, link);
}

/* Fills @transfer with a run of the older pages, as far as their memory can be paid for. */
static void choose_victims(struct nsgx_enclave *enclave, struct transfer *transfer, bool must_pay)
{
	u64 latest = (enclave->oldest + atomic64_read(&nsgx_usage.arrivals)) / 2;
	struct nsgx_page *page = first_to_go(enclave, latest);

	list_for_each_entry_from(page, &enclave->by_age, link)
		if (transfer->count == transfer->capacity || page->arrival > latest ||
		    append(enclave, transfer, page, nsgx_memory_allocate(enclave, page, must_pay)))
			break;
}

/**
 * nsgx_evict() - Evict a batch of an enclave's older pages
 * @enclave:	the enclave, locked
 * @wanted:	the most pages to evict, at least one
 * @must_pay:	as for nsgx_memory_allocate()
 *
 * Return: how many pages were evicted, or -ENOMEM if there is no memory for even one.
 */
int nsgx_evict(struct nsgx_enclave *enclave, u32 wanted, bool must_pay)
{
	nsgx_result_t result = NSGX_OK;
	struct transfer transfer;
	int count;

	lockdep_assert_held(&enclave->lock);
	nsgx_queue_send(enclave);
	if (list_empty(&enclave->by_age))
		return 0;
	if (!begin_transfer(&transfer, umin(wanted, NESTEDSGX_MAX_BATCH)))
		return -ENOMEM;

	/* Only EWB and ELDU can unblock a page, so allocate the backing memory before EBLOCK. */
	choose_victims(enclave, &transfer, must_pay);
	count = transfer.count;
	if (count)
		result = block(enclave, &transfer) ?: write_back(enclave, &transfer);
	end_transfer(&transfer);
	if (WARN_ONCE(result, "the monitor refused to evict pages, which may stay blocked"))
		return 0;
	return count ?: -ENOMEM;
}

static nsgx_result_t eldu(struct nsgx_enclave *enclave, struct transfer *transfer)
{
	struct nestedsgx_paging request = {
		.enclave = enclave->handle,
		.list = __pa(transfer->entries),
		.count = transfer->count,
	};
	nsgx_result_t result = nsgx_call_taking_each(enclave->share, ELDU, &request);

	if (!request.done)
		return nsgx_refused("ELDU", &request.head, result);

	for (u32 i = 0; i < request.done; i++)
		nsgx_page_arrived(enclave, transfer->pages[i], transfer->entries[i].page);
	enclave->evicted -= request.done;
	atomic_long_sub(request.done, &nsgx_usage.evicted);
	/*
	 * Drop the references before truncating. A huge page that has references cannot be split,
	 * and would stay charged to the control group (mm/truncate.c).
	 */
	release_contents(transfer);
	/* The other pages in this range are resident, so no evicted content is lost. */
	shmem_truncate_range(file_inode(enclave->backing),
			     nsgx_page_offset(enclave, transfer->pages[0]),
			     nsgx_page_offset(enclave, transfer->pages[request.done - 1]) + PAGE_SIZE - 1);
	return NSGX_OK;
}

/**
 * nsgx_load() - Bring an evicted page back
 * @enclave:	the enclave, locked
 * @page:	the page
 * @stretch:	the length in pages of a range that starts at @page. Its other evicted pages
 *		are loaded too, as far as they fit
 *
 * A page that the monitor refuses stays evicted.
 *
 * Return: NSGX_OK if @page is resident, or why it is not.
 */
nsgx_result_t nsgx_load(struct nsgx_enclave *enclave, struct nsgx_page *page, u32 stretch)
{
	unsigned long first = PFN_DOWN(page->address), number;
	nsgx_result_t result = NSGX_OK;
	struct transfer transfer;

	lockdep_assert_held(&enclave->lock);
	if (!begin_transfer(&transfer, stretch))
		return NSGX_NO_MEMORY;

	xa_for_each_range(&enclave->pages, number, page, first, first + transfer.capacity - 1) {
		/* Only the first page is needed now, so the others must not wake the OOM killer. */
		gfp_t gfp = transfer.count ? NSGX_GFP_OPTIONAL : 0;

		if (page->resident)
			continue;
		result = append(enclave, &transfer, page, nsgx_memory_find(enclave, page, gfp));
		if (result)
			break;
		transfer.entries[transfer.count - 1].pcmd = page->pcmd;
	}
	if (transfer.count)
		result = eldu(enclave, &transfer);
	else
		nsgx_log("An evicted page cannot be read from swap: %pe", ERR_PTR(nsgx_errno(result)));
	end_transfer(&transfer);
	return result;
}

/**
 * nsgx_page_get() - Bring a page into the EPC, where it stays while the lock is held
 * @enclave:	the enclave
 * @address:	the page's address
 * @flags:	the mapping's vm_flags. A page that allows less is refused, as in Linux's
 *		arch/x86/kernel/cpu/sgx/encl.c. mmap() cannot check pages that are added later
 * @augment:	whether to add a page if there is none
 * @page:	receives the page
 *
 * Return: NSGX_OK, NSGX_NO_PAGE if there is none to give, or why it cannot be loaded or added.
 */
nsgx_result_t nsgx_page_get(struct nsgx_enclave *enclave, unsigned long address, vm_flags_t flags,
			    bool augment, struct nsgx_page **page)
{
	lockdep_assert_held(&enclave->lock);
	nsgx_queue_send(enclave);
	if (augment && !nsgx_page_at(enclave, address)) {
		nsgx_result_t result = nsgx_page_augment(enclave, address);

		if (result)
			return result;
	}

	*page = nsgx_page_at(enclave, address);
	if (!*page || !nsgx_page_allows(*page, flags))
		return NSGX_NO_PAGE;
	return (*page)->resident ? NSGX_OK : nsgx_load(enclave, *page, 1);
}
