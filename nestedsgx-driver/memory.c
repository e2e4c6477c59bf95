// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The memory behind evicted pages: whether there is enough for another, and who is charged. */
#include <linux/memcontrol.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>
#include <linux/shmem_fs.h>
#include <linux/swap.h>

#include "monitor.h"
#include "page.h"

/* Enclaves leave this fraction of the guest's memory to everything else. */
#define MEMORY_RESERVE_SHARE	16
/* An eviction that a group has not asked for leaves it this fraction of its limit. */
#define GROUP_MARGIN_SHARE	4

struct nsgx_usage nsgx_usage;

static long swap_left_to(struct mem_cgroup *memcg)
{
	long left = get_nr_swap_pages();

	for (; memcg; memcg = parent_mem_cgroup(memcg))
		left = min_t(long, left, READ_ONCE(memcg->swap.max) - page_counter_read(&memcg->swap));
	return max(left, 0L);
}

/*
 * Whether a group has as many pages as it could have with the EPC to itself. Its own evictions fail
 * before that, but those that others cause do not, and two subgroups could take turns.
 */
static bool outgrows_its_limit(const struct nsgx_share *user)
{
	guard(rcu)();
	for (const struct nsgx_share *group = user->parent; group->parent; group = group->parent) {
		struct mem_cgroup *memcg =
			mem_cgroup_from_css(rcu_dereference(group->cgroup->subsys[memory_cgrp_id]));
		long beyond_epc = READ_ONCE(group->used[NSGX_PAGES]) - (long)nsgx_limits.epc_pages;

		if (memcg && beyond_epc >= (long)(READ_ONCE(memcg->memory.max) + swap_left_to(memcg) +
						  page_counter_read(&memcg->swap)))
			return true;
	}
	return false;
}

/*
 * Counts another page for @share, if it may have one. Evicted pages are in no process's resident
 * set, so the OOM killer could not tell which process to kill. Growth therefore stops before memory
 * runs out. Existing enclaves keep running, because loading a page frees as much memory as evicting
 * one takes.
 */
bool nsgx_memory_acquire(struct nsgx_share *share)
{
	/* The copies of queued pages count as available, since they are freed before any eviction. */
	long spare = si_mem_available() + get_nr_swap_pages() + atomic_long_read(&nsgx_usage.copies) -
		     totalram_pages() / MEMORY_RESERVE_SHARE;
	long free = max(spare, 0L) + max((long)nsgx_limits.epc_pages - nsgx_total(NSGX_PAGES), 0L);

	/* Such a page needs no memory, and resident.c has admitted it. */
	if (nsgx_launch_is_resident()) {
		nsgx_share_add(share, NSGX_PAGES, 1);
		return true;
	}
	if (outgrows_its_limit(share))
		nsgx_log("No page can be added: the control group has no memory for evicted pages");
	else if (nsgx_share_acquire(share, NSGX_PAGES, 1, free))
		return true;
	else if (free > 0)
		nsgx_log("No page can be added: this user or control group has its share of the memory for evicted pages");
	else
		nsgx_log("No page can be added: the EPC is full, and the guest has no memory or swap left for evicted pages");
	return false;
}

static bool has_margin(struct mem_cgroup *memcg)
{
	for (; memcg; memcg = parent_mem_cgroup(memcg)) {
		long limit = min(READ_ONCE(memcg->memory.max), READ_ONCE(memcg->memory.high));
		long room = limit - page_counter_read(&memcg->memory) + swap_left_to(memcg);

		if (room < limit / GROUP_MARGIN_SHARE)
			return false;
	}
	return true;
}

/* Linux does not export root_mem_cgroup. */
static struct mem_cgroup *root_above(struct mem_cgroup *memcg)
{
	while (memcg && parent_mem_cgroup(memcg))
		memcg = parent_mem_cgroup(memcg);
	return memcg;
}

static struct page *get_content(struct nsgx_enclave *enclave, const struct nsgx_page *page,
				struct mem_cgroup *payer, gfp_t gfp)
{
	struct address_space *mapping = enclave->backing->f_mapping;
	struct mem_cgroup *previous = set_active_memcg(payer);
	struct page *content;

	guard(unthrottled)();
	content = shmem_read_mapping_page_gfp(mapping, PFN_DOWN(nsgx_page_offset(enclave, page)),
					      mapping_gfp_mask(mapping) | gfp);
	set_active_memcg(previous);
	return content;
}

/* Returns a reference to the content of an evicted page, or an error. It may come from swap. */
struct page *nsgx_memory_find(struct nsgx_enclave *enclave, const struct nsgx_page *page, gfp_t gfp)
{
	return get_content(enclave, page, enclave->memcg, gfp);
}

/**
 * nsgx_memory_allocate() - Get the memory to evict a page to
 * @enclave:	the enclave
 * @page:	the page
 * @must_pay:	whether the enclave's own control group needs the room in order to grow
 *
 * The enclave's group pays, and no other ever does. If that group is nearly full and the eviction
 * is not for its growth, nobody pays. To refuse would let a full group keep the whole EPC, and to
 * fill the group would let a neighbour bring the OOM killer down on it.
 *
 * Return: a reference to the page in the backing file, or an error.
 */
struct page *nsgx_memory_allocate(struct nsgx_enclave *enclave, const struct nsgx_page *page,
				  bool must_pay)
{
	struct page *content = ERR_PTR(-ENOMEM);

	if (must_pay || has_margin(enclave->memcg))
		content = get_content(enclave, page, enclave->memcg, NSGX_GFP_MAY_FAIL);
	if (IS_ERR(content) && !must_pay)
		content = get_content(enclave, page, root_above(enclave->memcg), NSGX_GFP_MAY_FAIL);
	return content;
}
