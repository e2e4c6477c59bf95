// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The tree of shares, and its counters. */
#include <linux/cred.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>

#include "nestedsgx_abi.h"
#include "share.h"

DEFINE_MUTEX(nsgx_shares_lock);

/* The root control group. Its own reference is never dropped. */
struct nsgx_share nsgx_everyone = {
	.children = LIST_HEAD_INIT(nsgx_everyone.children),
	.references = 1,
	.cgroup = &cgrp_dfl_root.cgrp,
};

/*
 * The user who answers for the caller. A user's own namespaces can map thousands of subordinate
 * IDs, and those all count as that user.
 */
kuid_t nsgx_current_owner(void)
{
	struct user_namespace *namespace = current_user_ns();

	while (namespace->level > 1)
		namespace = namespace->parent;
	return uid_eq(namespace->owner, GLOBAL_ROOT_UID) ? current_euid() : namespace->owner;
}

/* Returns a reference to the child for @cgroup or else for @user, or NULL. */
static struct nsgx_share *get_child(struct nsgx_share *parent, struct cgroup *cgroup, kuid_t user)
{
	struct nsgx_share *spare __free(kfree) = kzalloc(sizeof(*spare), GFP_KERNEL), *child;

	guard(mutex)(&nsgx_shares_lock);
	list_for_each_entry(child, &parent->children, link) {
		if (child->cgroup == cgroup && uid_eq(child->user, user)) {
			child->references++;
			return child;
		}
	}
	if (!spare)
		return NULL;
	*spare = (struct nsgx_share){ .parent = parent, .references = 1, .cgroup = cgroup, .user = user };
	INIT_LIST_HEAD(&spare->children);
	list_add_tail(&spare->link, &parent->children);
	parent->references++;
	if (cgroup)
		cgroup_get(cgroup);
	return_ptr(spare);
}

/* Exchanges the reference to @parent, which may be NULL, for one to its child. */
static struct nsgx_share *descend(struct nsgx_share *parent, struct cgroup *cgroup, kuid_t user)
{
	struct nsgx_share *child = parent ? get_child(parent, cgroup, user) : NULL;

	nsgx_share_put(parent);
	return child;
}

/*
 * Returns a reference, or NULL for want of memory. Each page costs a walk up the tree, so a group
 * below NESTEDSGX_MAX_GROUP_DEPTH counts as its ancestor at that depth.
 */
struct nsgx_share *nsgx_share_of_group(struct cgroup *cgroup)
{
	struct nsgx_share *share = &nsgx_everyone;

	scoped_guard(mutex, &nsgx_shares_lock)
		share->references++;
	for (int level = 1; level <= min_t(int, cgroup->level, NESTEDSGX_MAX_GROUP_DEPTH); level++)
		share = descend(share, cgroup_ancestor(cgroup, level), INVALID_UID);
	return share;
}

/* Returns a reference, or NULL for want of memory. */
struct nsgx_share *nsgx_share_of_user(struct cgroup *cgroup, kuid_t user)
{
	return descend(nsgx_share_of_group(cgroup), NULL, user);
}

void nsgx_share_put(struct nsgx_share *share)
{
	guard(mutex)(&nsgx_shares_lock);
	while (share && !--share->references) {
		struct nsgx_share *parent = share->parent;

		WARN_ON_ONCE(memchr_inv(share->used, 0, sizeof(share->used)));
		list_del(&share->link);
		if (share->cgroup)
			cgroup_put(share->cgroup);
		kfree(share);
		share = parent;
	}
}

void __nsgx_share_add(struct nsgx_share *share, enum nsgx_resource resource, long amount)
{
	lockdep_assert_held(&nsgx_shares_lock);
	for (; share; share = share->parent)
		WRITE_ONCE(share->used[resource], share->used[resource] + amount);
}

/* Records a change in the use of a resource, whatever the limits are. */
void nsgx_share_add(struct nsgx_share *share, enum nsgx_resource resource, long amount)
{
	guard(mutex)(&nsgx_shares_lock);
	__nsgx_share_add(share, resource, amount);
}
