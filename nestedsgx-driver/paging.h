/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Layer 4: moving pages out of the EPC and into it.
 *
 * A step that needs room in the EPC does not evict pages itself, but returns NSGX_EPC_FULL. Its
 * caller drops the enclave's lock, calls nsgx_make_room(), and repeats the step. That way no thread
 * holds the locks of two enclaves, which could deadlock.
 */
#ifndef NSGX_PAGING_H
#define NSGX_PAGING_H

#include "page.h"

/* How many pages are evicted for a step that needs only a few. */
#define NSGX_PAGING_BATCH 32

/* paging.c */
u32 nsgx_longest_batch(void);
nsgx_result_t nsgx_track(struct nsgx_enclave *enclave, const u32 *list, u32 count);
int nsgx_evict(struct nsgx_enclave *enclave, u32 wanted, bool must_pay);
nsgx_result_t nsgx_load(struct nsgx_enclave *enclave, struct nsgx_page *page, u32 stretch);
nsgx_result_t nsgx_page_get(struct nsgx_enclave *enclave, unsigned long address, vm_flags_t flags,
			    bool augment, struct nsgx_page **page);

/* reclaim.c */
void nsgx_reclaim_add(struct nsgx_enclave *enclave);
void nsgx_reclaim_remove(struct nsgx_enclave *enclave);
void nsgx_send_all_queues(void);
nsgx_result_t nsgx_make_room(struct nsgx_enclave *enclave, nsgx_result_t result);
void nsgx_seek_room(struct nsgx_enclave *enclave, u32 pages);
void nsgx_enforce_cap(struct nsgx_share *group);

/* sweep.c */
void nsgx_read_ahead(struct nsgx_enclave *enclave, unsigned long address);

/* group.c */
int nsgx_group_limit(const struct nestedsgx_ioc_limit __user *user_argument);
struct cgroup *nsgx_group_next(struct nestedsgx_group_info *info);
void nsgx_groups_prune(void);
void nsgx_groups_exit(void);

/* Runs @step under the enclave's lock, as often as it takes to find room. Evaluates to an errno. */
#define nsgx_with_room(enclave, step)					\
({									\
	nsgx_result_t __result;						\
									\
	do {								\
		mutex_lock(&(enclave)->lock);				\
		__result = (step);					\
		mutex_unlock(&(enclave)->lock);				\
		__result = nsgx_make_room(enclave, __result);		\
	} while (__result == NSGX_AGAIN);				\
	nsgx_errno(__result);						\
})

#endif
