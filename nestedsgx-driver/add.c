// SPDX-License-Identifier: GPL-2.0 OR MIT
/* SGX_IOC_ENCLAVE_ADD_PAGES, in batches. */
#include <linux/io.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "file.h"
#include "monitor.h"
#include "paging.h"
#include "space.h"

#include <uapi/asm/sgx.h>

/* A batch this long is worth a call of its own, which needs no copy of its pages. */
#define MIN_DIRECT_PAGES	256

/**
 * struct batch - Pages on their way into the enclave together
 * @request:	the EADD request. A step that fails reduces its count and returns the error
 * @list:	the request's list of entries
 * @sources:	the pages that @list names, each with a reference
 * @pages:	the records of the new pages
 * @type:	their type
 * @max_access:	the VM_ACCESS_FLAGS that they may be mapped with
 */
struct batch {
	struct nestedsgx_eadd request;
	struct nestedsgx_eadd_entry *list;
	struct page **sources;
	struct nsgx_page **pages;
	enum sgx_page_type type;
	vm_flags_t max_access;
};

static int check_secinfo(const struct sgx_secinfo *secinfo, struct batch *batch)
{
	u64 access = secinfo->flags & SGX_SECINFO_PERMISSION_MASK;

	if (secinfo->flags & SGX_SECINFO_RESERVED_MASK ||
	    memchr_inv(secinfo->reserved, 0, sizeof(secinfo->reserved)))
		return nsgx_refuse(-EINVAL, "EADD", "A reserved field of SECINFO is not zero");

	switch (secinfo->flags & SGX_SECINFO_PAGE_TYPE_MASK) {
	case SGX_SECINFO_REG:
		if ((access & (SGX_SECINFO_R | SGX_SECINFO_W)) == SGX_SECINFO_W)
			return nsgx_refuse(-EINVAL, "EADD", "SECINFO allows writing but not reading");
		static_assert(SGX_SECINFO_R == VM_READ && SGX_SECINFO_W == VM_WRITE &&
			      SGX_SECINFO_X == VM_EXEC);
		batch->type = SGX_PAGE_TYPE_REG;
		batch->max_access = access;
		return 0;
	case SGX_SECINFO_TCS:
		/*
		 * EADD would silently clear a TCS's permissions, and the measurement would then
		 * differ from the signer's. Linux refuses them too
		 * (arch/x86/kernel/cpu/sgx/ioctl.c).
		 */
		if (access)
			return nsgx_refuse(-EINVAL, "EADD", "The SECINFO of a TCS has permissions");
		batch->type = SGX_PAGE_TYPE_TCS;
		batch->max_access = VM_READ | VM_WRITE;
		return 0;
	default:
		return nsgx_refuse(-EINVAL, "EADD", "The page type in SECINFO is neither REG nor TCS");
	}
}

/* EADD's change to the measurement cannot be undone, so the records are allocated first. */
static int make_records(struct nsgx_enclave *enclave, struct batch *batch)
{
	struct nestedsgx_eadd *request = &batch->request;

	for (u32 i = 0; i < request->count; i++) {
		unsigned long address = request->linear + PFN_PHYS(i);

		batch->pages[i] = nsgx_page_new(enclave, address, batch->type, batch->max_access);
		if (!IS_ERR(batch->pages[i]))
			continue;
		request->count = i;
		if (PTR_ERR(batch->pages[i]) == -EBUSY)
			nsgx_log("EADD refused: There is a page at offset %#lx already",
				 address - enclave->base);
		return PTR_ERR(batch->pages[i]);
	}
	return 0;
}

/* Returns how many of @wanted pages it got from the one mapping at @source, or an errno. */
static long get_some_sources(unsigned long source, unsigned long wanted, struct page **pages)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, source);
	long got;

	if (!vma)
		return -EFAULT;
	if (!(vma->vm_flags & VM_MAYEXEC))
		return nsgx_refuse(-EACCES, "EADD", "The source is on a noexec mount");
	got = get_user_pages(source, min(wanted, PFN_DOWN(vma->vm_end - source)), 0, pages);
	return got > 0 ? got : -EFAULT;
}

static int get_sources(struct batch *batch, unsigned long source)
{
	u32 count = 0;
	long got = 0;

	mmap_read_lock(current->mm);
	for (; count < batch->request.count; count += got) {
		got = get_some_sources(source + PFN_PHYS(count), batch->request.count - count,
				       batch->sources + count);
		if (got < 0)
			break;
	}
	mmap_read_unlock(current->mm);

	batch->request.count = count;
	return min(got, 0L);
}

/* Queues pages from request.done on, for as long as it can. */
static void queue_some(struct nsgx_enclave *enclave, struct batch *batch)
{
	struct nestedsgx_eadd *request = &batch->request;

	while (request->done < request->count &&
	       nsgx_queue_page(enclave, batch->pages[request->done], batch->sources[request->done],
			       request->secinfo[0], request->flags))
		request->done++;
}

/* Sends the pages from request.done on, after those that were queued before them. */
static nsgx_result_t eadd(struct nsgx_enclave *enclave, struct batch *batch)
{
	struct nestedsgx_eadd *request = &batch->request;
	u32 first = request->done;
	nsgx_result_t result;

	nsgx_queue_send(enclave);
	for (u32 i = first; i < request->count; i++) {
		batch->list[i] = (struct nestedsgx_eadd_entry){
			.source = page_to_phys(batch->sources[i]),
		};
	}
	result = nsgx_call_taking_each(enclave->share, EADD, request);
	for (u32 i = first; i < request->done; i++)
		nsgx_page_arrived(enclave, batch->pages[i], batch->list[i].page);
	return nsgx_refused("EADD", &request->head, result);
}

/* Queues or adds the pages from request.done on, so it can be repeated once there is room. */
static nsgx_result_t queue_or_eadd(struct nsgx_enclave *enclave, struct batch *batch)
{
	struct nestedsgx_eadd *request = &batch->request;

	for (u32 i = request->done; i < request->count; i++) {
		nsgx_result_t result = nsgx_page_prepare(enclave, batch->pages[i]);

		if (result)
			return result;
	}
	if (request->count < MIN_DIRECT_PAGES)
		queue_some(enclave, batch);
	return request->done < request->count ? eadd(enclave, batch) : NSGX_OK;
}

/* Leaves the number of pages added in request.done. Returns the first failed page's error. */
static int add_batch(struct nsgx_enclave *enclave, struct batch *batch, unsigned long source)
{
	struct nestedsgx_eadd *request = &batch->request;
	u32 records;
	int err;

	err = nsgx_resident_reserve(enclave, enclave->added + request->count);
	if (err)
		return err;
	err = make_records(enclave, batch);
	records = request->count;
	err = get_sources(batch, source) ?: err;
	if (request->count)
		err = nsgx_with_room(enclave, nsgx_growing(queue_or_eadd(enclave, batch))) ?: err;

	enclave->added += request->done;
	release_pages(batch->sources, request->count);
	for (u32 i = request->done; i < records; i++)
		nsgx_page_free(enclave, batch->pages[i]);
	return err;
}

/* Only a fatal signal stops this: the common loaders mishandle a short count. */
static int add_batches(struct nsgx_enclave *enclave, struct sgx_enclave_add_pages *argument,
		       struct batch *batch)
{
	u32 capacity = min_t(u64, PFN_DOWN(argument->length), NESTEDSGX_MAX_BATCH);
	struct nestedsgx_eadd *request = &batch->request;
	int err = 0;

	/* The three arrays share one allocation, since most loaders come here for every page. */
	batch->list = kmalloc_array(capacity, sizeof(*batch->list) + 2 * sizeof(void *), GFP_KERNEL);
	if (!batch->list)
		return -ENOMEM;
	batch->sources = (void *)(batch->list + capacity);
	batch->pages = (void *)(batch->sources + capacity);

	/* Free the queues if all are taken, or stalled loaders could keep them for ever. */
	if (!READ_ONCE(enclave->queue) && nsgx_queues_are_used_up())
		nsgx_send_all_queues();

	while (!err && argument->count < argument->length) {
		request->list = __pa(batch->list);
		request->linear = enclave->base + argument->offset + argument->count;
		request->count = min_t(u64, PFN_DOWN(argument->length - argument->count), capacity);
		request->done = 0;
		err = fatal_signal_pending(current) ?
			-EINTR : add_batch(enclave, batch, argument->src + argument->count);
		argument->count += PFN_PHYS(request->done);
		cond_resched();
	}

	kfree(batch->list);
	return err;
}

int nsgx_add_pages(struct nsgx_enclave *enclave, void __user *user_argument)
{
	struct sgx_enclave_add_pages __user *result = user_argument;
	struct batch batch = { .request.enclave = enclave->handle };
	struct sgx_enclave_add_pages argument;
	struct sgx_secinfo secinfo;
	int err;

	if (enclave->stage != NSGX_CREATED)
		return -EINVAL;
	if (copy_from_user(&argument, user_argument, sizeof(argument)))
		return -EFAULT;
	if (!PAGE_ALIGNED(argument.src | argument.offset | argument.length))
		return nsgx_refuse(-EINVAL, "EADD", "The source, offset or length is not page-aligned");
	if (!nsgx_enclave_has_range(enclave, argument.offset, argument.length))
		return nsgx_refuse(-EINVAL, "EADD",
				   "%#llx bytes at offset %#llx are no part of an enclave of %#lx bytes",
				   argument.length, argument.offset, enclave->size);
	if (copy_from_user(&secinfo, u64_to_user_ptr(argument.secinfo), sizeof(secinfo)))
		return -EFAULT;
	err = check_secinfo(&secinfo, &batch);
	if (err)
		return err;

	batch.request.secinfo[0] = secinfo.flags;
	if (argument.flags & SGX_PAGE_MEASURE)
		batch.request.flags = NESTEDSGX_EADD_MEASURE;
	argument.count = 0;
	err = add_batches(enclave, &argument, &batch);
	return put_user(argument.count, &result->count) ?: err;
}
