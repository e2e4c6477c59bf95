/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Layer 4: moving pages out of the EPC and into it.
 *
 * A step that needs room in the EPC does not make it: it returns -ENOSPC. Its
 * caller lets go of the enclave's lock, calls nsgx_make_room(), and repeats the
 * step. So nobody holds two enclaves' locks.
 */
#ifndef NSGX_PAGING_H
#define NSGX_PAGING_H

#include "page.h"

/* paging.c */
int nsgx_track(struct nsgx_enclave *enclave, const u32 *list, u32 count);
int nsgx_evict(struct nsgx_enclave *enclave, struct mem_cgroup *second_payer);
int nsgx_load(struct nsgx_enclave *enclave, struct nsgx_page *page, unsigned long wanted);
struct nsgx_page *nsgx_page_get(struct nsgx_enclave *enclave, unsigned long address,
				vm_flags_t flags, bool augment);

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
