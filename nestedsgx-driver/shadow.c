// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Fills and empties shadow tables, and remembers what they hold. That spares
 * the round trip for the many invalidations of memory that no enclave touches.
 */
#include <linux/bitmap.h>
#include <linux/delay.h>
#include <linux/slab.h>

#include "enclave.h"
#include "monitor.h"
#include "space.h"

/* Mapping into a window can take a table at each level below the root. */
#define TABLES_PER_WINDOW 3
/* The mark of a window for which the monitor has made those tables. They last as long as the root. */
#define HAS_TABLES XA_MARK_0

struct nsgx_window {
	DECLARE_BITMAP(mapped, NSGX_WINDOW_PAGES);
	DECLARE_BITMAP(writable, NSGX_WINDOW_PAGES);
};

static unsigned int slot_of(unsigned long address)
{
	return PFN_DOWN(address) % NSGX_WINDOW_PAGES;
}

static struct nsgx_window *get_window(struct nsgx_space *space, unsigned long number)
{
	struct nsgx_window *window = xa_load(&space->windows, number), *other;

	if (window)
		return window;
	guard(unthrottled)();
	window = kzalloc(sizeof(*window), GFP_KERNEL_ACCOUNT);
	if (!window)
		return NULL;
	other = xa_cmpxchg(&space->windows, number, NULL, window, GFP_KERNEL);
	if (!other)
		return window;
	kfree(window);
	return xa_is_err(other) ? NULL : other;
}

/* Locks @space to fill the window around @address. Returns NULL if memory is short. */
struct nsgx_window *nsgx_fill_begin(struct nsgx_space *space, unsigned long address)
{
	struct nsgx_window *window = get_window(space, address / NSGX_WINDOW_SIZE);

	if (window) {
		mutex_lock(&space->lock);
		space->staged = 0;
	}
	return window;
}

/*
 * Adds one page of the window to the fill, or returns false if it is already recorded as mapped.
 *
 * An enclave page that has @missed is always added. The monitor maps it with no more than the EPCM
 * allows, and the enclave can widen those rights with EACCEPT or EMODPE without the driver's
 * knowing.
 */
bool nsgx_fill_stage(struct nsgx_space *space, struct nsgx_window *window,
		     const struct nestedsgx_map_entry *mapping, bool missed)
{
	bool write = mapping->access & NESTEDSGX_ACCESS_WRITE;

	if (!missed &&
	    test_bit(slot_of(mapping->linear), write ? window->writable : window->mapped))
		return false;
	space->list[space->staged++] = *mapping;
	return true;
}

static void count_tables(struct nsgx_space *space, long count)
{
	space->tables += count;
	atomic_long_add(count, &space->enclave->tables);
	nsgx_share_add(space->enclave->share, NSGX_TABLES, count);
}

/* Charges for the tables that a window needs and no other has brought. Returns false at a cap. */
static bool charge_tables(struct nsgx_space *space, unsigned long number)
{
	struct nsgx_share *share = space->enclave->share;
	u32 needed = 0, claimed;

	for (unsigned long span = 1; needed < TABLES_PER_WINDOW; span *= NSGX_WINDOW_PAGES) {
		unsigned long first = round_down(number, span);

		if (xa_find(&space->windows, &first, first + span - 1, HAS_TABLES))
			break;
		needed++;
	}
	if (!needed)
		return true;
	claimed = nsgx_share_claim(share, needed);
	nsgx_share_settle(share, claimed, claimed == needed ? needed : 0);
	if (claimed < needed)
		return false;
	count_tables(space, needed);
	xa_set_mark(&space->windows, number, HAS_TABLES);
	return true;
}

/**
 * nsgx_fill_end() - Map what was staged, and unlock the space
 * @space:	the space
 * @window:	what nsgx_fill_begin() returned
 * @needed:	the page that missed. The monitor is free to refuse the others
 *
 * Return: NSGX_OK, NSGX_AGAIN if the tables were taken back, or why @needed was refused.
 */
nsgx_result_t nsgx_fill_end(struct nsgx_space *space, struct nsgx_window *window,
			    unsigned long needed)
{
	struct nestedsgx_map request = {
		.space = space->handle,
		.list = __pa(space->list),
		.count = space->staged,
	};
	nsgx_result_t result = space->handle ? NSGX_OK : NSGX_AGAIN;

	if (!result && request.count && !charge_tables(space, needed / NSGX_WINDOW_SIZE))
		result = NSGX_EPC_FULL;
	while (!result && request.done < request.count) {
		u32 i = request.done;
		nsgx_result_t refusal = nsgx_call_taking(MAP, &request, TABLES_PER_WINDOW);

		for (; i < request.done; i++) {
			unsigned int slot = slot_of(space->list[i].linear);

			__set_bit(slot, window->mapped);
			if (space->list[i].access & NESTEDSGX_ACCESS_WRITE)
				__set_bit(slot, window->writable);
		}
		if (!refusal)
			break;
		/* The window's pages share their table: if one finds no room, none will. */
		if (refusal == NSGX_EPC_FULL || space->list[i].linear == needed) {
			result = nsgx_refused("Mapping a page", &request.head, refusal);
			break;
		}
		request.done++;
	}
	mutex_unlock(&space->lock);
	return result;
}

/* Whether the tables allow the access. It takes no lock, so the answer is only a hint. */
bool nsgx_shadow_holds(struct nsgx_space *space, unsigned long address, bool write)
{
	struct nsgx_window *window = xa_load(&space->windows, address / NSGX_WINDOW_SIZE);

	return window && test_bit(slot_of(address), write ? window->writable : window->mapped);
}

/* Gives the space tables if it has none. */
nsgx_result_t nsgx_shadow_create(struct nsgx_space *space)
{
	struct nestedsgx_create_space request = { .enclave = space->enclave->handle };
	nsgx_result_t result;

	guard(mutex)(&space->lock);
	if (space->handle)
		return NSGX_OK;
	result = nsgx_call_taking_one(space->enclave->share, CREATE_SPACE, &request);
	if (result)
		return nsgx_refused("Making shadow page tables", &request.head, result);
	WRITE_ONCE(space->handle, request.space);
	count_tables(space, 1);
	nsgx_share_add(space->enclave->share, NSGX_SPACES, 1);
	return NSGX_OK;
}

/* Repeats a call until it succeeds. Linux is about to reuse the frames, so it must not give up. */
#define call_until_done(call, request)						\
	do {									\
		while (nsgx_call(call, request)) {				\
			pr_err_ratelimited(#call " failed; trying again\n");	\
			msleep(100);						\
		}								\
	} while (0)

/* Takes [@start, @end) out of the tables, and out of every vCPU's TLB. */
void nsgx_shadow_unmap(struct nsgx_space *space, unsigned long start, unsigned long end)
{
	struct nestedsgx_unmap request = { .space = space->handle };
	struct nsgx_window *window;
	unsigned long number;

	lockdep_assert_held(&space->lock);
	if (start >= end)
		return;

	xa_for_each_range(&space->windows, number, window, start / NSGX_WINDOW_SIZE,
			  (end - 1) / NSGX_WINDOW_SIZE) {
		unsigned long base = number * NSGX_WINDOW_SIZE;
		unsigned int from = slot_of(max(start, base));
		unsigned int to = slot_of(min(end, base + NSGX_WINDOW_SIZE) - 1) + 1;

		from = find_next_bit(window->mapped, to, from);
		if (from == to)
			continue;
		bitmap_clear(window->mapped, from, to - from);
		bitmap_clear(window->writable, from, to - from);
		if (!request.end)
			request.start = base + PFN_PHYS(from);
		request.end = base + PFN_PHYS(to);
	}

	if (request.end) {
		nsgx_count(invalidations);
		call_until_done(UNMAP, &request);
	}
}

/* Gives the tables back to the EPC, once the last thread has left them. */
void nsgx_shadow_destroy(struct nsgx_space *space)
{
	struct nestedsgx_destroy_space request = { .space = space->handle };
	struct nsgx_window *window;
	unsigned long number;

	lockdep_assert_held(&space->lock);
	if (!space->handle)
		return;

	call_until_done(DESTROY_SPACE, &request);
	xa_for_each(&space->windows, number, window) {
		*window = (struct nsgx_window){};
		xa_clear_mark(&space->windows, number, HAS_TABLES);
	}
	nsgx_share_add(space->enclave->share, NSGX_SPACES, -1);
	nsgx_share_add(space->enclave->share, NSGX_EPC, -space->tables);
	count_tables(space, -space->tables);
	WRITE_ONCE(space->handle, 0);
}
