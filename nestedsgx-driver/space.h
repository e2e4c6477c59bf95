/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Layer 3: address spaces.
 *
 * An enclave runs on shadow page tables that the monitor keeps. To the driver
 * they are a TLB: filled on a miss and emptied before Linux changes a mapping.
 * enclave.h gives the lock order.
 */
#ifndef NSGX_SPACE_H
#define NSGX_SPACE_H

#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/mutex.h>
#include <linux/xarray.h>

#include "nestedsgx_abi.h"
#include "result.h"

struct nsgx_enclave;
struct nsgx_page;
struct nsgx_window;

/* The shadow tables have four levels, whatever Linux uses. */
#define NSGX_ADDRESS_LIMIT	BIT_ULL(47)

/* A window is the 2 MiB that one page table maps. A miss fills the window around its address. */
#define NSGX_WINDOW_PAGES	NESTEDSGX_MAX_BATCH
#define NSGX_WINDOW_SIZE	(NSGX_WINDOW_PAGES * PAGE_SIZE)

/**
 * struct nsgx_space - The shadow tables of one enclave in one process
 * @notifier:	watches all of the process's memory
 * @enclave:	the enclave, which outlives the space
 * @link:	in the enclave's list, under the enclave's lock
 * @last_miss:	the time of the process's last miss, also under the enclave's lock
 * @modifies_next: a lockless hint: the next page of a thread that reads each page, then writes it
 * @lock:	orders filling against invalidation, and protects what follows
 * @handle:	the monitor's name for the tables, or 0 while there are none
 * @tables:	how many pages of the EPC the tables take
 * @ended:	whether the process has ended
 * @bindings:	the TCSs that may be entered without a look at their mapping
 * @windows:	by window number, which pages are mapped; only ever grows
 * @list:	the mappings of the fill in progress
 * @staged:	how many entries of @list are in use
 *
 * A space is freed only after its process or its enclave has ended. So the caller's own
 * space stays alive while the caller holds mmap_lock and sees a mapping of the enclave.
 * Its tables can be reclaimed whenever the enclave's lock is free, and the next miss
 * creates new ones.
 */
struct nsgx_space {
	struct mmu_interval_notifier notifier;
	struct nsgx_enclave *enclave;
	struct list_head link;
	u64 last_miss;
	unsigned long modifies_next;
	struct mutex lock;
	u64 handle;
	long tables;
	bool ended;
	struct list_head bindings;
	struct xarray windows;
	struct nestedsgx_map_entry *list;
	u32 staged;
};

/*
 * The VM_ACCESS_FLAGS that an enclave has through @vma. All write access is decided here.
 *
 * A shadow stack has VM_WRITE (arch/x86/kernel/shstk.c), and HMM calls its pages writable
 * (mm/hmm.c), but only the processor's own shadow-stack accesses may write to it. Linux
 * refuses other stores in access_error() (arch/x86/mm/fault.c), which a miss does not reach.
 */
static inline vm_flags_t nsgx_vma_access(const struct vm_area_struct *vma)
{
	vm_flags_t access = vma->vm_flags & VM_ACCESS_FLAGS;

	return vma->vm_flags & VM_SHADOW_STACK ? access & ~VM_WRITE : access;
}

/* shadow.c */
struct nsgx_window *nsgx_fill_begin(struct nsgx_space *space, unsigned long address);
bool nsgx_fill_stage(struct nsgx_space *space, struct nsgx_window *window,
		     const struct nestedsgx_map_entry *mapping, bool missed);
nsgx_result_t nsgx_fill_end(struct nsgx_space *space, struct nsgx_window *window,
			    unsigned long needed);
bool nsgx_shadow_holds(struct nsgx_space *space, unsigned long address, bool write);
nsgx_result_t nsgx_shadow_create(struct nsgx_space *space);
void nsgx_shadow_unmap(struct nsgx_space *space, unsigned long start, unsigned long end);
void nsgx_shadow_destroy(struct nsgx_space *space);

/* space.c */
struct nsgx_space *nsgx_space_find(struct nsgx_enclave *enclave, struct mm_struct *mm);
struct nsgx_space *nsgx_space_idlest(struct nsgx_enclave *enclave);
int nsgx_space_create(struct nsgx_enclave *enclave);
void nsgx_space_destroy_all(struct nsgx_enclave *enclave);
void nsgx_space_drop_tables(struct nsgx_space *space);
void nsgx_space_invalidate(struct nsgx_space *space, unsigned long start, unsigned long end);
void nsgx_space_invalidate_all(struct nsgx_enclave *enclave, unsigned long start,
			       unsigned long end);
nsgx_result_t nsgx_tcs_bind(struct nsgx_space *space, const struct nsgx_page *page);
struct nsgx_enclave *nsgx_tcs_lookup(struct nestedsgx_enter *request, u64 *arrival);

/* ahead.c */
unsigned long nsgx_fault_ahead(struct nsgx_space *space, struct vm_area_struct *vma,
			       unsigned long address, bool write);

/* resident.c */
int nsgx_resident_reserve(struct nsgx_enclave *enclave, unsigned long pages);
int nsgx_resident_reserve_tables(struct nsgx_enclave *enclave);
void nsgx_resident_release(struct nsgx_enclave *enclave);
nsgx_result_t nsgx_resident_map(struct nsgx_space *space);

#endif
