// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Decides who may have more, and who must give something up.
 *
 * What can be taken back, such as a resident page, goes to whoever asks, and is taken back from the
 * largest user. What cannot, such as an enclave, is refused while some is still left for others.
 */
#include "monitor.h"
#include "share.h"

/* A share leaves this fraction of what its parent can have to its siblings. */
#define LEFT_TO_OTHERS	8
/* Headroom is counted in fractions of a unit, so that rounding takes nothing from a deep group. */
#define PRECISION	256

/* This many pages of the EPC are enough for any one instruction, with its SSA frame and its tables. */
#define SMALLEST_SHARE	32

/* Shadow tables are too many if they outnumber a user's resident pages by this factor. */
#define TABLES_PER_PAGE	3

static struct nsgx_share *tightest(struct nsgx_share *share, long *room)
{
	struct nsgx_share *found = NULL;

	*room = LONG_MAX;
	/* Nothing could be evicted to stay under a cap. It limits NSGX_SET_ASIDE instead. */
	if (nsgx_launch_is_resident())
		return NULL;
	for (; share; share = share->parent) {
		long left = share->cap - share->used[NSGX_EPC] - share->used[NSGX_CLAIMED];

		if (share->cap && left < *room) {
			*room = left;
			found = share;
		}
	}
	return found;
}

/* Of @share and the groups above it, returns the one with the least @room under a cap, or NULL. */
struct nsgx_share *nsgx_share_tightest(struct nsgx_share *share, long *room)
{
	guard(mutex)(&nsgx_shares_lock);
	return tightest(share, room);
}

/* Claims up to @most pages of the EPC, as far as the caps allow, and returns how many. */
u32 nsgx_share_claim(struct nsgx_share *share, u32 most)
{
	long room;

	guard(mutex)(&nsgx_shares_lock);
	tightest(share, &room);
	most = clamp_t(long, room, 0, most);
	__nsgx_share_add(share, NSGX_CLAIMED, most);
	return most;
}

/* Ends a claim, of whose pages the share has @taken some. */
void nsgx_share_settle(struct nsgx_share *share, u32 claimed, u32 taken)
{
	guard(mutex)(&nsgx_shares_lock);
	__nsgx_share_add(share, NSGX_CLAIMED, -(long)claimed);
	__nsgx_share_add(share, NSGX_EPC, taken);
}

/*
 * How much of a share's EPC lies within its own reserve, or within those of the groups below it. Fixed
 * pages count too, or a user with many of those would cost the others in their group every page.
 */
static long protected(const struct nsgx_share *share)
{
	const struct nsgx_share *child;
	long below = 0;

	if (nsgx_reserved_below(share))
		list_for_each_entry(child, &share->children, link)
			below += protected(child);
	else
		below = share->used[NSGX_FIXED];
	return max(below, min(share->used[NSGX_EPC], share->reserve));
}

/* How much of a resource is kept free for the reserves below @share. */
static long kept_free(const struct nsgx_share *share, enum nsgx_resource resource)
{
	const struct nsgx_share *child;
	long kept = 0;

	if (nsgx_reserved_below(share) && (resource == NSGX_PAGES || resource == NSGX_SET_ASIDE))
		list_for_each_entry(child, &share->children, link)
			kept += max(child->reserve - child->used[resource], kept_free(child, resource));
	return kept;
}

/* Root outside any group is the machine's administrator, from whom nothing is held back. */
static bool is_administrator(const struct nsgx_share *share)
{
	return share->parent == &nsgx_everyone && uid_eq(share->user, GLOBAL_ROOT_UID);
}

/* How much more of a resource that cannot be taken back fits under the share's own cap. */
static long left_under_cap(const struct nsgx_share *share, enum nsgx_resource resource)
{
	/* The other half is for the pages and tables that its threads need to make progress. */
	if (share->cap && resource == NSGX_FIXED)
		return (share->cap - nsgx_reserved_below(share)) / 2 - share->used[resource];
	if (share->cap && resource == NSGX_SET_ASIDE)
		return share->cap - share->used[resource];
	return LONG_MAX / PRECISION;
}

/*
 * How much more a share may have. If its parent could have H more and it uses U, then it may have
 * seven eighths of H + U in all. This is the dynamic threshold by which network switches share a
 * buffer (Choudhury and Hahne, 1998), applied at each level of the tree.
 */
static long headroom(const struct nsgx_share *share, enum nsgx_resource resource, long free)
{
	long parents;

	if (!share->parent || is_administrator(share))
		return free * PRECISION;
	parents = headroom(share->parent, resource, free);
	return min(parents - (parents + share->used[resource] * PRECISION) / LEFT_TO_OTHERS,
		   (left_under_cap(share, resource) - kept_free(share, resource)) * PRECISION);
}

static bool admits(const struct nsgx_share *user, enum nsgx_resource resource, long amount,
		   long free)
{
	long reserve_left = 0;

	for (const struct nsgx_share *share = user; share; share = share->parent) {
		long reserve = resource == NSGX_FIXED ? share->reserve / 2 : share->reserve;

		if (amount > left_under_cap(share, resource))
			return false;
		reserve_left = max(reserve_left, reserve - share->used[resource]);
	}
	/* The limit on fixed pages is that of the EPC outside the reserves. */
	if (amount <= reserve_left && resource != NSGX_ENCLAVES)
		return amount <= free || resource == NSGX_FIXED;
	free -= kept_free(&nsgx_everyone, resource);
	return amount * PRECISION <= headroom(user, resource, free);
}

/**
 * nsgx_share_acquire() - Take some of a resource that cannot be taken back
 * @share:	the user
 * @resource:	the resource
 * @amount:	how much is wanted
 * @free:	how much of it nobody has
 *
 * Return: whether @amount has been added to the user's use.
 */
bool nsgx_share_acquire(struct nsgx_share *share, enum nsgx_resource resource, long amount,
			long free)
{
	guard(mutex)(&nsgx_shares_lock);
	if (!admits(share, resource, amount, free))
		return false;
	__nsgx_share_add(share, resource, amount);
	return true;
}

/* How much could be taken from a share. */
static long excess(const struct nsgx_share *share, enum nsgx_resource resource)
{
	return share->used[resource] - (resource == NSGX_EPC ? protected(share) : 0);
}

/* Siblings have equal shares, so the largest is the one that is furthest above its share. */
static struct nsgx_share *largest_child(struct nsgx_share *parent, enum nsgx_resource resource,
					u64 search)
{
	long most = resource == NSGX_EPC ? SMALLEST_SHARE : 0;
	struct nsgx_share *child, *largest = NULL;

	list_for_each_entry(child, &parent->children, link) {
		long amount = child->passed_over == search ? 0 : excess(child, resource);

		if (amount > most) {
			most = amount;
			largest = child;
		}
	}
	return largest;
}

/**
 * nsgx_victim_choose() - Find the user who is furthest above a fair share
 * @victim:	says where to look and for what, and receives the choice
 * @search:	not 0. Each further call with the same number makes another choice
 *
 * The search stops at a group whose members are all small. Among those, age decides. Otherwise the
 * one that is running would always be the largest, and would never get all that it needs.
 *
 * Return: false if there is no further choice.
 */
bool nsgx_victim_choose(struct nsgx_victim *victim, u64 search)
{
	struct nsgx_share *share = victim->within, *child;
	long resident;

	guard(mutex)(&nsgx_shares_lock);
	if (share->passed_over == search)
		return false;
	while ((child = largest_child(share, victim->resource, search)))
		share = child;
	share->passed_over = search;

	resident = share->used[NSGX_EPC] - share->used[NSGX_FIXED] - share->used[NSGX_TABLES];
	victim->share = share;
	victim->has_many_tables = share->used[NSGX_TABLES] > TABLES_PER_PAGE * resident;
	return true;
}

/* How much can be taken from @user before any reserve is touched, or 0 if @victim is somebody else. */
long nsgx_victim_excess(const struct nsgx_victim *victim, const struct nsgx_share *user)
{
	const struct nsgx_share *share = user;
	long least = LONG_MAX;

	while (share && share != victim->share)
		share = share->parent;
	if (!share)
		return 0;
	guard(mutex)(&nsgx_shares_lock);
	for (share = user; share && share != victim->within; share = share->parent)
		least = min(least, excess(share, victim->resource));
	return share ? max(least, 0L) : 0;
}
