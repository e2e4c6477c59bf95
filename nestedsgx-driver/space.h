/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * An enclave runs on shadow page tables that the monitor keeps. To the driver
 * they are a TLB: filled on a miss and emptied before Linux changes a mapping.
 *
 * Lock order:
 *   mm->mmap_lock
 *     nsgx_enclave.spaces_lock
 *     nsgx_space.lock		reclaim takes it, so nothing is allocated under it
 *       bindings_lock
 */
#ifndef NSGX_SPACE_H
#define NSGX_SPACE_H

#include <linux/mmu_notifier.h>
#include <linux/mutex.h>
#include <linux/xarray.h>

#include "nestedsgx_abi.h"

struct nsgx_enclave;
struct nsgx_window;

/* The shadow tables have four levels, whatever Linux uses. */
#define NSGX_ADDRESS_LIMIT	BIT_ULL(47)

/* One miss fills up to one page table. */
#define NSGX_WINDOW_PAGES	NESTEDSGX_MAX_BATCH
#define NSGX_WINDOW_SIZE	(NSGX_WINDOW_PAGES * PAGE_SIZE)

/**
 * struct nsgx_space - The shadow tables of one enclave in one process
 * @notifier:	watches all of the process's memory
 * @enclave:	the enclave, which outlives the space
 * @link:	in the enclave's list
 * @lock:	orders filling against invalidation, and protects what follows
 * @handle:	the monitor's name for the tables, or 0 once they are gone
 * @bindings:	the TCSs that may be entered without a look at their mapping
 * @windows:	by window number, which pages are mapped; only ever grows
 * @list:	the mappings of the fill in progress
 * @staged:	how many those are
 *
 * The tables go when the process or the enclave ends. So the caller's own
 * space is alive while it holds mmap_lock and sees a mapping of the enclave.
 */
struct nsgx_space {
	struct mmu_interval_notifier notifier;
	struct nsgx_enclave *enclave;
	struct list_head link;
	struct mutex lock;
	u64 handle;
	struct list_head bindings;
	struct xarray windows;
	struct nestedsgx_map_entry *list;
	u32 staged;
};

/* space.c */
struct nsgx_space *nsgx_space_find(struct nsgx_enclave *enclave, struct mm_struct *mm);
int nsgx_space_create(struct nsgx_enclave *enclave);
void nsgx_space_destroy_all(struct nsgx_enclave *enclave);
void nsgx_space_invalidate(struct nsgx_space *space, unsigned long start, unsigned long end);
int nsgx_tcs_bind(struct nsgx_space *space, unsigned long tcs, u32 epc_page);
bool nsgx_tcs_lookup(struct nestedsgx_enter *request);

/* shadow.c */
struct nsgx_window *nsgx_fill_begin(struct nsgx_space *space, unsigned long address);
bool nsgx_fill_stage(struct nsgx_space *space, struct nsgx_window *window,
		     const struct nestedsgx_map_entry *mapping);
int nsgx_fill_end(struct nsgx_space *space, struct nsgx_window *window, unsigned long needed);
void nsgx_shadow_unmap(struct nsgx_space *space, unsigned long start, unsigned long end);
void nsgx_shadow_destroy(struct nsgx_space *space);

#endif
