/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Layer 1: who uses how much.
 *
 * The shares form a tree. Its inner nodes are the control groups that have enclaves or limits, and
 * each leaf is one user within one group. Siblings have equal rights, so a user gains nothing by
 * making more groups below their own. docs/design/sharing.md has the reasons.
 */
#ifndef NSGX_SHARE_H
#define NSGX_SHARE_H

#include <linux/cgroup.h>
#include <linux/mutex.h>
#include <linux/nsproxy.h>
#include <linux/uidgid.h>

enum nsgx_resource {
	NSGX_EPC,	/* Pages of the EPC, whatever they hold. The next two are among them. */
	NSGX_FIXED,	/* SECSs and version arrays, which cannot be evicted. */
	NSGX_TABLES,	/* Shadow page tables. */
	NSGX_CLAIMED,	/* Pages that calls under way may yet get. They count only towards caps. */
	NSGX_PAGES,	/* Enclave pages, resident or evicted. */
	NSGX_SET_ASIDE,	/* Pages of the EPC that the enclaves of a resident launch may fill. */
	NSGX_ENCLAVES,
	NSGX_SPACES,	/* Address spaces that have tables. */
	NSGX_RESERVED,	/* The pages of the operator's reserves. */
	NSGX_RESOURCES,
};

/**
 * struct nsgx_share - A control group, or a user within one. nsgx_shares_lock protects all of it
 * @parent:	the group above it, or NULL for the root
 * @link:	among the children of @parent
 * @children:	the shares directly below it
 * @references:	one for each child, for each enclave, and for having limits
 * @cgroup:	the control group, or NULL if this is a user
 * @user:	the user, if there is no @cgroup
 * @cap:	the most pages of the EPC that it may use, or 0 for no limit
 * @reserve:	up to this many pages of the EPC, it loses none to others
 * @used:	by resource, the use of this share and of all below it
 * @passed_over: the last search in which it could give up nothing more
 */
struct nsgx_share {
	struct nsgx_share *parent;
	struct list_head link;
	struct list_head children;
	unsigned int references;
	struct cgroup *cgroup;
	kuid_t user;
	long cap;
	long reserve;
	long used[NSGX_RESOURCES];
	u64 passed_over;
};

/**
 * struct nsgx_victim - Who is to give something up
 * @within:	the group in which room is needed. Its own reserve protects nothing from itself
 * @resource:	NSGX_EPC or NSGX_SPACES
 * @share:	a user, or a group of small users. It is only compared, and may be gone by now
 * @has_many_tables: whether shadow tables take far more of its EPC than enclave pages do
 */
struct nsgx_victim {
	struct nsgx_share *within;
	enum nsgx_resource resource;
	const struct nsgx_share *share;
	bool has_many_tables;
};

/* share.c */
extern struct mutex nsgx_shares_lock;
extern struct nsgx_share nsgx_everyone;

kuid_t nsgx_current_owner(void);
struct nsgx_share *nsgx_share_of_group(struct cgroup *cgroup);
struct nsgx_share *nsgx_share_of_user(struct cgroup *cgroup, kuid_t user);
void nsgx_share_put(struct nsgx_share *share);
void __nsgx_share_add(struct nsgx_share *share, enum nsgx_resource resource, long amount);
void nsgx_share_add(struct nsgx_share *share, enum nsgx_resource resource, long amount);

static inline long nsgx_total(enum nsgx_resource resource)
{
	return READ_ONCE(nsgx_everyone.used[resource]);
}

/* The pages that are reserved for the groups below @share. */
static inline long nsgx_reserved_below(const struct nsgx_share *share)
{
	return share->used[NSGX_RESERVED] - share->reserve;
}

/* Whether the caller's cgroup namespace lets it know of @cgroup. */
static inline bool nsgx_is_in_view(struct cgroup *cgroup)
{
	return cgroup_is_descendant(cgroup, current->nsproxy->cgroup_ns->root_cset->dfl_cgrp);
}

/* fairness.c */
u32 nsgx_share_claim(struct nsgx_share *share, u32 most);
void nsgx_share_settle(struct nsgx_share *share, u32 claimed, u32 taken);
struct nsgx_share *nsgx_share_tightest(struct nsgx_share *share, long *room);
bool nsgx_share_acquire(struct nsgx_share *share, enum nsgx_resource resource, long amount,
			long free);
bool nsgx_victim_choose(struct nsgx_victim *victim, u64 search);
long nsgx_victim_excess(const struct nsgx_victim *victim, const struct nsgx_share *user);

#endif
