// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Enclaves of a resident launch, which the monitor enters only when all their pages are mapped.
 *
 * None of their pages can be evicted, and only shadow tables can be taken back. So each enclave
 * reserves EPC for its pages and for one process's tables as it is built. One that does not fit is
 * refused then, and one that has loaded can always run.
 */
#include <linux/mutex.h>

#include "monitor.h"
#include "page.h"
#include "space.h"

/* The SECS, the root of the shadow tables, and some tables for the application's memory. */
#define OVERHEAD_PAGES	18

/* A table at level 1, 2 or 3 has 512 entries. The root is at level 4. */
#define TABLE_BITS	9
#define ROOT_LEVEL	4

/* Makes looking at what is free and taking some of it one step. */
static DEFINE_MUTEX(reserved_lock);

/*
 * Raises the enclave's reservation, so that it has room for @pages beside the overhead. In an
 * ordinary launch this does nothing. Returns 0 or -ENOMEM.
 */
int nsgx_resident_reserve(struct nsgx_enclave *enclave, unsigned long pages)
{
	long more = OVERHEAD_PAGES + pages - enclave->reserved, free;

	if (!nsgx_launch_is_resident() || more <= 0)
		return 0;
	scoped_guard(mutex, &reserved_lock) {
		free = nsgx_limits.epc_pages - nsgx_total(NSGX_SET_ASIDE);
		if (nsgx_share_acquire(enclave->share, NSGX_SET_ASIDE, more, free)) {
			enclave->reserved += more;
			return 0;
		}
	}

	if (more <= free)
		nsgx_log("The enclave does not fit: a resident launch never evicts a page, and this user or control group has its share of the EPC, or its cap. Raise --epc, or see `nestedsgx limit`");
	else
		nsgx_log("The enclave does not fit: a resident launch never evicts a page, and other enclaves hold %lu of the EPC's %lu KiB. Raise --epc, or make the enclave smaller",
			 (nsgx_limits.epc_pages - free - enclave->reserved) * (PAGE_SIZE / 1024),
			 nsgx_limits.epc_pages * (PAGE_SIZE / 1024));
	return -ENOMEM;
}

/* Reserves room for the tables that map the enclave, once it has all its pages. */
int nsgx_resident_reserve_tables(struct nsgx_enclave *enclave)
{
	unsigned long pages = 0, number, previous = ULONG_MAX;
	struct nsgx_page *page;

	if (!nsgx_launch_is_resident())
		return 0;
	guard(mutex)(&enclave->lock);
	xa_for_each(&enclave->pages, number, page) {
		pages++;
		for (int level = 1; level < ROOT_LEVEL; level++)
			pages += (number ^ previous) >> (level * TABLE_BITS) != 0;
		previous = number;
		cond_resched();
	}
	return nsgx_resident_reserve(enclave, pages);
}

/* Ends the enclave's reservation, if it has one. Its pages and tables must be gone. */
void nsgx_resident_release(struct nsgx_enclave *enclave)
{
	nsgx_share_add(enclave->share, NSGX_SET_ASIDE, -enclave->reserved);
	enclave->reserved = 0;
}

/* Maps the pages of one window, from the one at @start on. */
static nsgx_result_t map_window(struct nsgx_space *space, unsigned long start)
{
	/* The monitor gives each page all of its rights, whatever this asks for. */
	struct nestedsgx_map_entry mapping = {
		.kind = NESTEDSGX_FRAME_KIND_EPC,
		.access = NESTEDSGX_ACCESS_READ,
	};
	struct nsgx_window *window = nsgx_fill_begin(space, start);
	struct nsgx_page *page;
	unsigned long number;

	if (!window)
		return NSGX_NO_MEMORY;
	xa_for_each_range(&space->enclave->pages, number, page, PFN_DOWN(start),
			  PFN_DOWN(start) | (NSGX_WINDOW_PAGES - 1)) {
		mapping.linear = page->address;
		mapping.frame = page->epc_page;
		nsgx_fill_stage(space, window, &mapping, false);
	}
	return nsgx_fill_end(space, window, start);
}

/* Maps each page of the enclave that @space lacks. It can be repeated once there is room. */
nsgx_result_t nsgx_resident_map(struct nsgx_space *space)
{
	struct nsgx_enclave *enclave = space->enclave;
	nsgx_result_t result = NSGX_OK;
	unsigned long number = 0;

	guard(mutex)(&enclave->lock);
	while (!result && xa_find(&enclave->pages, &number, ULONG_MAX, XA_PRESENT)) {
		result = map_window(space, PFN_PHYS(number));
		number = ALIGN(number + 1, NSGX_WINDOW_PAGES);
		cond_resched();
	}
	return result;
}
