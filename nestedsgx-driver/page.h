/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Layer 2: the records of an enclave's pages, in the EPC and out of it. */
#ifndef NSGX_PAGE_H
#define NSGX_PAGE_H

#include <asm/sgx.h>

#include "enclave.h"
#include "nestedsgx_abi.h"
#include "result.h"

/* For memory that grows with an enclave: failing is better than waking the OOM killer. */
#define NSGX_GFP_MAY_FAIL	(__GFP_RETRY_MAYFAIL | __GFP_NOWARN)
/* For allocations that only speed things up, and so are not worth much reclaim either. */
#define NSGX_GFP_OPTIONAL	(__GFP_NORETRY | __GFP_NOWARN)

/**
 * struct nsgx_page - One page of an enclave, protected by the enclave's lock
 * @address:	its linear address
 * @version:	the index of its version slot, which never changes
 * @type:	an enum sgx_page_type
 * @max_access:	the VM_ACCESS_FLAGS that it may be mapped with
 * @augmented:	whether EAUG added it
 * @resident:	whether it is in the EPC, or queued for it
 * @link:	while resident: in the enclave's list by age
 * @arrival:	while resident: how many pages, of all enclaves, entered the EPC before it
 * @epc_page:	while resident: its number in the EPC, once the queue has been sent
 * @pcmd:	while evicted: what ELDU needs beside the content
 */
struct nsgx_page {
	unsigned long address;
	u32 version;
	u8 type;
	u8 max_access;
	bool augmented;
	bool resident;
	union {
		struct {
			struct list_head link;
			u64 arrival;
			u32 epc_page;
		};
		struct nestedsgx_pcmd pcmd;
	};
};

/**
 * struct nsgx_usage - Totals over all enclaves
 * @arrivals:	pages that have entered the EPC; the clock of eviction
 * @resident:	pages that are there now and can be evicted
 * @evicted:	pages that are evicted now
 * @copies:	pages of the guest that hold the content of queued ones
 */
struct nsgx_usage {
	atomic64_t arrivals;
	atomic_long_t resident;
	atomic_long_t evicted;
	atomic_long_t copies;
};

extern struct nsgx_usage nsgx_usage;

static inline struct nsgx_page *nsgx_page_at(struct nsgx_enclave *enclave, unsigned long address)
{
	return xa_load(&enclave->pages, PFN_DOWN(address));
}

static inline bool nsgx_page_allows(const struct nsgx_page *page, vm_flags_t flags)
{
	return !(flags & VM_ACCESS_FLAGS & ~page->max_access);
}

/* Where in the enclave's backing file the page is while it is evicted. */
static inline loff_t nsgx_page_offset(const struct nsgx_enclave *enclave,
				      const struct nsgx_page *page)
{
	return page->address - enclave->base;
}

/* memory.c */
bool nsgx_memory_acquire(struct nsgx_share *share);
struct page *nsgx_memory_find(struct nsgx_enclave *enclave, const struct nsgx_page *page, gfp_t gfp);
struct page *nsgx_memory_allocate(struct nsgx_enclave *enclave, const struct nsgx_page *page,
				  bool must_pay);

/* page.c */
nsgx_result_t __nsgx_call_taking_fixed(struct nsgx_share *share, u32 call,
				       struct nestedsgx_head *request, size_t size);
#define nsgx_call_taking_fixed(share, call, request) \
	__nsgx_call_taking_fixed(share, NESTEDSGX_CALL_##call, &(request)->head, sizeof(*(request)))
struct nsgx_page *nsgx_page_new(struct nsgx_enclave *enclave, unsigned long address,
				enum sgx_page_type type, vm_flags_t max_access);
void nsgx_page_free(struct nsgx_enclave *enclave, struct nsgx_page *page);
nsgx_result_t nsgx_page_prepare(struct nsgx_enclave *enclave, const struct nsgx_page *page);
void nsgx_page_arrived(struct nsgx_enclave *enclave, struct nsgx_page *page, u32 epc_page);
void nsgx_page_left(struct nsgx_enclave *enclave, struct nsgx_page *page);
nsgx_result_t nsgx_page_augment(struct nsgx_enclave *enclave, unsigned long address);
u32 nsgx_pages_remove(struct nsgx_enclave *enclave, const u32 *list, u32 count);
void nsgx_pages_destroy(struct nsgx_enclave *enclave);

/* queue.c */
bool nsgx_queues_exist(void);
bool nsgx_queues_are_used_up(void);
bool nsgx_queue_page(struct nsgx_enclave *enclave, struct nsgx_page *page, struct page *source,
		     u64 secinfo, u32 flags);
void nsgx_queue_send(struct nsgx_enclave *enclave);

/* roster.c */
int nsgx_roster_reserve(struct nsgx_enclave *enclave);
void nsgx_roster_add(struct nsgx_enclave *enclave);
void nsgx_roster_remove(struct nsgx_enclave *enclave);
void nsgx_roster_note_process(struct nsgx_enclave *enclave);
struct cgroup *nsgx_roster_next(struct nestedsgx_enclave_info *info);

#endif
