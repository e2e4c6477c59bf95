/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * An enclave: what one open /dev/sgx_enclave stands for. Every layer but the first
 * shares this structure. Kbuild lists the layers.
 *
 * Lock order:
 *   nsgx_enclave.ioctl_lock
 *     mm->mmap_lock or groups_lock
 *       reclaim_lock
 *         nsgx_enclave.lock	one at a time; user memory is not touched under it
 *           nsgx_space.lock	Linux's reclaim takes it, so nothing is allocated under it
 *             bindings_lock, account_lock, roster_lock, reserved_lock
 *               nsgx_shares_lock	nothing is allocated under it either
 */
#ifndef NSGX_ENCLAVE_H
#define NSGX_ENCLAVE_H

#include <linux/fs.h>
#include <linux/idr.h>
#include <linux/mm.h>
#include <linux/xarray.h>

#include "nestedsgx_abi.h"
#include "share.h"

enum nsgx_stage {
	NSGX_OPENED,
	NSGX_CREATED,
	NSGX_INITIALIZED,
};

/* How many sweeps (see sweep.c) an enclave remembers. A new one replaces the least recent. */
#define NSGX_SWEEPS 32

/**
 * struct nsgx_sweep - A recent miss on an evicted page, which a later one may continue
 * @missed:	its linear page number
 * @stretch:	the length in pages of the range that was chosen for loading, from @missed on
 */
struct nsgx_sweep {
	unsigned long missed;
	unsigned long stretch;
};

/**
 * struct nsgx_enclave - Lives as long as its file, which each mapping holds open
 * @ioctl_lock:		held by the one ioctl in progress, which alone writes
 *			the fields up to and including @backing
 * @stage:		how far the enclave is built; stored with release semantics
 * @id:			its number in the roster and in traces
 * @share:		from CREATE on, what its use counts towards
 * @handle:		the monitor's name for the enclave
 * @secs_page:		the EPC page of its SECS
 * @base:		the start of its linear range
 * @size:		the size of that range
 * @ssa_frame_size:	SECS.SSAFRAMESIZE, in bytes
 * @attributes:		SECS.ATTRIBUTES
 * @allowed_attributes:	the attributes with which it may be initialized
 * @added:		how many pages ADD_PAGES has added
 * @reserved:		in a resident launch, how many pages of the EPC are set aside for it
 * @mrenclave:		its measurement, once it is initialized
 * @mrsigner:		the digest of its signer's key, from then on
 * @backing:		the shmem file that holds its evicted pages
 * @opener:		the process that has opened it
 * @user:		the opener's effective user
 * @owner:		the user who answers for the opener: see nsgx_current_owner()
 * @cgroup:		the opener's control group
 * @memcg:		the opener's memory controller, which is charged for evicted pages
 * @last_process:	the last process that has begun to use it, under roster_lock
 * @entries:		by CPU, how many EENTERs have entered it
 * @tables:		how many shadow tables its spaces have
 * @versions:		allocates a version slot to each page
 * @faults:		by TCS, an exception from which its thread has not resumed
 * @lock:		protects the pages, and the fields up to and including @spaces
 * @pages:		by linear page number, each struct nsgx_page
 * @by_age:		the resident pages, oldest first
 * @oldest:		the arrival of the oldest resident page, or U64_MAX; read without the lock
 * @resident:		how many pages are resident. The roster reads this and the next two
 *			without the lock
 * @evicted:		how many pages are not resident
 * @evictions:		how many times a page has been evicted
 * @queue:		the pages that have yet to go to the monitor, or NULL. Whether
 *			there are any is read without the lock
 * @queued:		how many pages are in @queue
 * @version_arrays:	by number, the EPC page of each
 * @version_array_count: how many version arrays there are
 * @sweeps:		recent misses on evicted pages, the latest first
 * @spaces:		a struct nsgx_space for each process that has entered it
 * @link:		in the list of all enclaves, under reclaim_lock
 * @passed_over:	the last search for pages to evict in which it could give up none
 * @rcu:		delays its freeing for nsgx_tcs_lookup()
 */
struct nsgx_enclave {
	struct mutex ioctl_lock;
	enum nsgx_stage stage;
	unsigned long id;
	struct nsgx_share *share;
	u64 handle;
	u32 secs_page;
	unsigned long base;
	unsigned long size;
	unsigned long ssa_frame_size;
	u64 attributes;
	u64 allowed_attributes;
	unsigned long added;
	unsigned long reserved;
	u8 mrenclave[32];
	u8 mrsigner[32];
	struct file *backing;
	struct pid *opener;
	kuid_t user;
	kuid_t owner;
	struct cgroup *cgroup;
	struct mem_cgroup *memcg;
	struct pid *last_process;
	u64 __percpu *entries;
	atomic_long_t tables;
	struct ida versions;
	struct xarray faults;

	struct mutex lock;
	struct xarray pages;
	struct list_head by_age;
	u64 oldest;
	unsigned long resident;
	unsigned long evicted;
	unsigned long evictions;
	struct nestedsgx_eadd_mixed_entry *queue;
	u32 queued;
	struct xarray version_arrays;
	u32 version_array_count;
	struct nsgx_sweep sweeps[NSGX_SWEEPS];
	struct list_head spaces;

	struct list_head link;
	u64 passed_over;
	struct rcu_head rcu;
};

/*
 * For an allocation that is charged to a control group, under a lock that other users may wait for.
 * A task in a group above memory.high sleeps for up to two seconds in an allocation, once it owes
 * more than one batch (try_charge_memcg() in mm/memcontrol.c). This hides its debt, so that it
 * sleeps in a later allocation or on its way to user mode.
 */
DEFINE_LOCK_GUARD_0(unthrottled,
		    _T->debt = xchg(&current->memcg_nr_pages_over_high, 0),
		    current->memcg_nr_pages_over_high += _T->debt,
		    unsigned int debt)

static inline enum nsgx_stage nsgx_enclave_stage(const struct nsgx_enclave *enclave)
{
	/* Pairs with the releases in build.c, which publish the fields that CREATE sets. */
	return smp_load_acquire(&enclave->stage);
}

static inline bool nsgx_enclave_contains(const struct nsgx_enclave *enclave, unsigned long address)
{
	return address - enclave->base < enclave->size;
}

/* Whether an ioctl's offset and length name some whole pages of the enclave. */
static inline bool nsgx_enclave_has_range(const struct nsgx_enclave *enclave, u64 offset,
					  u64 length)
{
	return PAGE_ALIGNED(offset | length) && length && offset < enclave->size &&
	       length <= enclave->size - offset;
}

#endif
