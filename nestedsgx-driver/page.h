/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * An enclave's pages, in the EPC and out of it.
 *
 * A step that needs room in the EPC does not make it: it returns -ENOSPC. Its
 * caller lets go of the enclave's lock, calls nsgx_make_room(), and repeats the
 * step. So nobody holds two enclaves' locks.
 */
#ifndef NSGX_PAGE_H
#define NSGX_PAGE_H

#include <asm/sgx.h>

#include "enclave.h"
#include "nestedsgx_abi.h"

/* The most pages that one EWB or ELDU moves. */
#define NSGX_PAGING_BATCH	32

/* For memory that grows with an enclave: failing is better than waking the OOM killer. */
#define NSGX_GFP_MAY_FAIL	(__GFP_RETRY_MAYFAIL | __GFP_NOWARN)

/**
 * struct nsgx_page - One page of an enclave, protected by the enclave's lock
 * @address:	its linear address
 * @version:	its place among the enclave's version slots, for all its life
 * @type:	an enum sgx_page_type
 * @max_access:	the VM_ACCESS_FLAGS that it may be mapped with
 * @augmented:	whether EAUG added it
 * @resident:	whether it is in the EPC
 * @link:	while resident: in the enclave's queue
 * @arrival:	while resident: how many pages of any enclave entered the EPC before it
 * @epc_page:	while resident: its number in the EPC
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
 * @evicted:	pages that are not
 * @fixed:	SECSs and version arrays, which cannot be evicted
 */
struct nsgx_usage {
	atomic64_t arrivals;
	atomic_long_t resident;
	atomic_long_t evicted;
	atomic_long_t fixed;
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

/* page.c */
struct nsgx_page *nsgx_page_new(struct nsgx_enclave *enclave, unsigned long address,
				enum sgx_page_type type, vm_flags_t max_access);
void nsgx_page_free(struct nsgx_enclave *enclave, struct nsgx_page *page);
int nsgx_page_prepare(struct nsgx_enclave *enclave, const struct nsgx_page *page);
void nsgx_page_arrived(struct nsgx_enclave *enclave, struct nsgx_page *page, u32 epc_page);
void nsgx_page_left(struct nsgx_enclave *enclave, struct nsgx_page *page);
struct nsgx_page *nsgx_page_get(struct nsgx_enclave *enclave, unsigned long address,
				vm_flags_t flags, bool augment);
u32 nsgx_pages_remove(struct nsgx_enclave *enclave, const u32 *list, u32 count);
void nsgx_pages_destroy(struct nsgx_enclave *enclave);

/* paging.c */
int nsgx_track(struct nsgx_enclave *enclave, const u32 *list, u32 count);
int nsgx_evict(struct nsgx_enclave *enclave, struct mem_cgroup *second_payer);
int nsgx_load(struct nsgx_enclave *enclave, struct nsgx_page *page, unsigned long wanted);

/* reclaim.c */
void nsgx_reclaim_add(struct nsgx_enclave *enclave);
void nsgx_reclaim_remove(struct nsgx_enclave *enclave);
int nsgx_make_room(struct nsgx_enclave *enclave, int err);

/* Runs @step under the enclave's lock, as often as it takes to find room. Evaluates to an errno. */
#define nsgx_with_room(enclave, step)					\
({									\
	int __err;							\
									\
	do {								\
		mutex_lock(&(enclave)->lock);				\
		__err = (step);						\
		mutex_unlock(&(enclave)->lock);				\
		__err = nsgx_make_room(enclave, __err);			\
	} while (__err == -EAGAIN);					\
	__err;								\
})

#endif
