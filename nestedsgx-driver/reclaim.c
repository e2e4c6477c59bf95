// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Makes room in a full EPC by evicting pages of any enclave.
 *
 * fairness.c chooses the user. The monitor keeps no accessed bits, so age decides the rest: that
 * user's enclave with the oldest page loses some pages that are at least half as old as that one. A
 * page that a thread has just loaded therefore stays until about half of its user's pages have
 * turned over, and one eviction frees more pages than any instruction needs. So threads that compete
 * for the EPC slow each other down, but all make progress.
 */
#include <linux/sched/signal.h>

#include "monitor.h"
#include "paging.h"
#include "space.h"
#include "trace.h"

/* Enough for any one step: a page, a version array, or the tables above a page. */
#define ROOM_PAGES	8
/* Reading ahead makes room for at most this fraction of a cap. */
#define READ_AHEAD_SHARE	8

/**
 * struct need - What room is made for
 * @enclave:	the enclave that needs it, or NULL if a cap has been lowered
 * @grows:	whether that enclave is adding pages
 * @within:	the group that must give the room up: one that is at its cap, or else everyone
 */
struct need {
	struct nsgx_enclave *enclave;
	bool grows;
	struct nsgx_share *within;
};

/* One thread evicts at a time. The lock also keeps the listed enclaves alive. */
static DEFINE_MUTEX(reclaim_lock);
static LIST_HEAD(enclaves);
static u64 searches;

void nsgx_reclaim_add(struct nsgx_enclave *enclave)
{
	guard(mutex)(&reclaim_lock);
	list_add(&enclave->link, &enclaves);
}

void nsgx_reclaim_remove(struct nsgx_enclave *enclave)
{
	guard(mutex)(&reclaim_lock);
	list_del(&enclave->link);
}

/* Sends every enclave's queue, under reclaim_lock. Returns whether any held a page. */
static bool send_queues(void)
{
	struct nsgx_enclave *enclave;
	bool sent = false;

	if (!nsgx_queues_exist())
		return false;
	list_for_each_entry(enclave, &enclaves, link) {
		if (!READ_ONCE(enclave->queue))
			continue;
		guard(mutex)(&enclave->lock);
		sent |= enclave->queued > 0;
		nsgx_queue_send(enclave);
	}
	return sent;
}

/* Sends every enclave's queue. The caller must hold no enclave's lock. */
void nsgx_send_all_queues(void)
{
	if (!nsgx_queues_exist())
		return;
	guard(mutex)(&reclaim_lock);
	send_queues();
}

static u32 free_pages_now(void)
{
	struct nestedsgx_query query = {};

	return nsgx_query(&query) ? 0 : query.monitor.free_epc_pages;
}

/* Returns the group in which @needy lacks the room for one step, or NULL if there is room. */
static struct nsgx_share *find_shortage(struct nsgx_enclave *needy)
{
	long room;
	struct nsgx_share *tightest = nsgx_share_tightest(needy->share, &room);

	if (room < ROOM_PAGES)
		return tightest;
	return free_pages_now() < ROOM_PAGES ? &nsgx_everyone : NULL;
}

static struct nsgx_enclave *find_oldest(const struct nsgx_victim *victim)
{
	struct nsgx_enclave *enclave, *found = NULL;
	u64 earliest = U64_MAX;

	list_for_each_entry(enclave, &enclaves, link) {
		u64 oldest = READ_ONCE(enclave->oldest);

		if (enclave->passed_over != searches && oldest < earliest &&
		    nsgx_victim_excess(victim, enclave->share)) {
			earliest = oldest;
			found = enclave;
		}
	}
	return found;
}

/*
 * Returns how many of @victim's pages were evicted, which is at most @wanted. Returns -ENOMEM if the
 * room is for the growth of a group that cannot pay for its own evicted pages.
 */
static int evict_oldest_pages(const struct nsgx_victim *victim, const struct need *need, u32 wanted)
{
	struct nsgx_enclave *enclave;

	while ((enclave = find_oldest(victim))) {
		bool must_pay = need->grows && enclave->memcg == need->enclave->memcg;
		int evicted = 0;
		u32 most;

		guard(mutex)(&enclave->lock);
		most = umin(wanted, nsgx_victim_excess(victim, enclave->share));
		if (most)
			evicted = nsgx_evict(enclave, most, must_pay);
		if (evicted > 0) {
			nsgx_count(reclaims);
			trace_nestedsgx_eviction(enclave, evicted, need->enclave);
		}
		if (evicted > 0 || (evicted < 0 && must_pay))
			return evicted;
		enclave->passed_over = searches;
	}
	return 0;
}

typedef bool enclave_filter(const struct nsgx_enclave *enclave, const struct nsgx_victim *victim);

static bool is_victims(const struct nsgx_enclave *enclave, const struct nsgx_victim *victim)
{
	return nsgx_victim_excess(victim, enclave->share);
}

/* Whether an enclave of a resident launch has more tables than were set aside for it. */
static bool is_overdrawn(const struct nsgx_enclave *enclave, const struct nsgx_victim *unused)
{
	return READ_ONCE(enclave->resident) + atomic_long_read(&enclave->tables) >=
	       READ_ONCE(enclave->reserved);
}

/* Of the enclaves that pass @filter, or of all, takes back the tables whose last miss is oldest. */
static bool drop_idlest_tables(enclave_filter *filter, const struct nsgx_victim *victim)
{
	struct nsgx_enclave *enclave, *found = NULL;
	struct nsgx_space *space;
	u64 earliest = U64_MAX;

	list_for_each_entry(enclave, &enclaves, link) {
		if (filter && !filter(enclave, victim))
			continue;
		guard(mutex)(&enclave->lock);
		space = nsgx_space_idlest(enclave);
		if (space && space->last_miss < earliest) {
			earliest = space->last_miss;
			found = enclave;
		}
	}
	if (!found)
		return false;

	guard(mutex)(&found->lock);
	space = nsgx_space_idlest(found);
	if (space) {
		nsgx_space_drop_tables(space);
		nsgx_count(tables_reclaimed);
	}
	return true;
}

/*
 * Frees up to @wanted pages, or one space's tables, of the user who is furthest above a fair share.
 * Returns at least how many pages that has freed.
 */
static u32 reclaim(const struct need *need, u32 wanted)
{
	struct nsgx_victim victim = { .within = need->within, .resource = NSGX_EPC };
	int freed = 0;

	searches++;
	while (!freed && nsgx_victim_choose(&victim, searches)) {
		if (victim.has_many_tables && drop_idlest_tables(is_victims, &victim))
			return 1;
		freed = evict_oldest_pages(&victim, need, wanted) ?:
			drop_idlest_tables(is_victims, &victim);
	}
	return max(freed, 0);
}

static void reclaim_address_space(void)
{
	struct nsgx_victim victim = { .within = &nsgx_everyone, .resource = NSGX_SPACES };

	if (nsgx_victim_choose(&victim, ++searches))
		drop_idlest_tables(is_victims, &victim);
}

/* A loader that has filled a version array is likely to go on, and to need a long batch. */
static u32 batch_for(struct nsgx_enclave *needy)
{
	if (nsgx_enclave_stage(needy) == NSGX_CREATED && READ_ONCE(needy->version_array_count) > 1)
		return umax(nsgx_longest_batch(), NSGX_PAGING_BATCH);
	return NSGX_PAGING_BATCH;
}

static bool free_epc(struct nsgx_enclave *needy, bool grows)
{
	bool had_queues = send_queues();
	struct need need = { .enclave = needy, .grows = grows, .within = find_shortage(needy) };

	/* The previous holder of reclaim_lock may have made room already. */
	if (!need.within)
		return true;
	/* A resident launch evicts nothing. Its reservations leave room once all tables are gone. */
	if (nsgx_launch_is_resident())
		return drop_idlest_tables(is_overdrawn, NULL) || drop_idlest_tables(NULL, NULL) ||
		       !find_shortage(needy) || had_queues;
	if (reclaim(&need, batch_for(needy)))
		return true;
	/*
	 * The search waits for an enclave that is being destroyed and then evicts nothing from it,
	 * so check for room again. And the step may have failed only because the free pages were
	 * promised to queues. Those have been sent now, so it is worth repeating.
	 */
	if (!find_shortage(needy) || had_queues)
		return true;
	/* Reserves and fixed pages may be all there is. A user can then still page among their own. */
	need.within = needy->share;
	return reclaim(&need, NSGX_PAGING_BATCH);
}

/**
 * nsgx_make_room() - Deal with a step's result
 * @enclave:	the enclave that the step was for. No enclave's lock is held
 * @result:	the result. Here NSGX_TABLE_FULL is about the table of address spaces
 *
 * Return: if the step needs room, NSGX_AGAIN, NSGX_NO_MEMORY or NSGX_KILLED. Otherwise @result.
 */
nsgx_result_t nsgx_make_room(struct nsgx_enclave *enclave, nsgx_result_t result)
{
	bool again = true;

	if (!nsgx_needs_room(result))
		return result;
	if (fatal_signal_pending(current) || mutex_lock_killable(&reclaim_lock))
		return NSGX_KILLED;
	if (result == NSGX_TABLE_FULL)
		reclaim_address_space();
	else
		again = free_epc(enclave, result == NSGX_NO_ROOM_TO_GROW);
	mutex_unlock(&reclaim_lock);

	cond_resched();
	if (again)
		return NSGX_AGAIN;
	nsgx_log("The EPC is full or the control group is at its cap, and the guest or the group has no memory for evicted pages");
	return NSGX_NO_MEMORY;
}

static void reclaim_at_least(const struct need *need, long lacking)
{
	for (u32 freed = 1; lacking > 0 && freed && !fatal_signal_pending(current); lacking -= freed)
		freed = reclaim(need, clamp_t(long, lacking, NSGX_PAGING_BATCH, NESTEDSGX_MAX_BATCH));
}

/* Tries to make room for @pages and the tables above them. No enclave's lock is held. */
void nsgx_seek_room(struct nsgx_enclave *enclave, u32 pages)
{
	struct need need = { .enclave = enclave };
	long room;

	if (mutex_lock_killable(&reclaim_lock))
		return;
	/* The monitor counts promised pages as free. */
	send_queues();
	need.within = nsgx_share_tightest(enclave->share, &room);
	if (need.within) {
		pages = umin(pages, READ_ONCE(need.within->cap) / READ_AHEAD_SHARE);
		reclaim_at_least(&need, (long)pages + ROOM_PAGES - room);
	}
	need.within = &nsgx_everyone;
	reclaim_at_least(&need, (long)pages + ROOM_PAGES - free_pages_now());
	mutex_unlock(&reclaim_lock);
}

/* Evicts what @group has beyond its new cap. No enclave's lock is held. */
void nsgx_enforce_cap(struct nsgx_share *group)
{
	long room;

	guard(mutex)(&reclaim_lock);
	if (nsgx_share_tightest(group, &room) == group)
		reclaim_at_least(&(struct need){ .within = group }, -room);
}
