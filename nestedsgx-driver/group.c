// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The caps and reserves that an operator gives to control groups. A module cannot add a controller
 * or a file to a group, so they are set by ioctl, and last until the group is removed.
 */
#include <linux/capability.h>
#include <linux/string.h>
#include <linux/uaccess.h>

#include "monitor.h"
#include "paging.h"

/* The reserves within the EPC, or within a cap, leave this fraction of it for all others to run in. */
#define UNRESERVED_SHARE	4

/* By the ID of its control group, a reference to each share that has limits. */
static DEFINE_XARRAY(groups);
static DEFINE_MUTEX(groups_lock);

static bool fits_into(long reserved, long pages)
{
	return !pages || reserved <= pages - pages / UNRESERVED_SHARE;
}

static bool reserves_fit(const struct nsgx_share *group, long cap, long reserve)
{
	long more = reserve - group->reserve;

	for (const struct nsgx_share *above = group->parent; above; above = above->parent)
		if (!fits_into(nsgx_reserved_below(above) + more,
			       above->parent ? above->cap : nsgx_limits.epc_pages))
			return false;
	return fits_into(nsgx_reserved_below(group), cap);
}

static int change_limits(struct nsgx_share *group, long cap, long reserve)
{
	guard(mutex)(&nsgx_shares_lock);
	cap = cap == NESTEDSGX_LIMIT_UNCHANGED ? group->cap : cap;
	reserve = reserve == NESTEDSGX_LIMIT_UNCHANGED ? group->reserve : reserve;
	if (cap && (cap < NESTEDSGX_MIN_CAP || reserve > cap))
		return -ERANGE;
	if (!reserves_fit(group, cap, reserve))
		return -ENOSPC;
	/* Its threads would have too little room to make progress. */
	if (cap && group->used[NSGX_FIXED] > cap / 2)
		return -EBUSY;
	__nsgx_share_add(group, NSGX_RESERVED, reserve - group->reserve);
	group->cap = cap;
	group->reserve = reserve;
	return 0;
}

static void forget(unsigned long id)
{
	struct nsgx_share *group = xa_erase(&groups, id);

	change_limits(group, 0, 0);
	nsgx_share_put(group);
}

static void prune(void)
{
	struct nsgx_share *group;
	unsigned long id;

	lockdep_assert_held(&groups_lock);
	/* Removal clears the flag: see cgroup_destroy_locked() in kernel/cgroup/cgroup.c. */
	xa_for_each(&groups, id, group)
		if (!(READ_ONCE(group->cgroup->self.flags) & CSS_ONLINE))
			forget(id);
}

/* Ends the limits of the groups that have been removed. Linux tells no module of that. */
void nsgx_groups_prune(void)
{
	guard(mutex)(&groups_lock);
	prune();
}

void nsgx_groups_exit(void)
{
	struct nsgx_share *group;
	unsigned long id;

	xa_for_each(&groups, id, group)
		forget(id);
}

/* Returns the group's entry, which is made if there is none, or NULL. */
static struct nsgx_share *remember(struct cgroup *cgroup)
{
	struct nsgx_share *group = xa_load(&groups, cgroup_id(cgroup));

	if (group)
		return group;
	group = nsgx_share_of_group(cgroup);
	if (group && !xa_insert(&groups, cgroup_id(cgroup), group, GFP_KERNEL))
		return group;
	nsgx_share_put(group);
	return NULL;
}

static int limit(struct cgroup *cgroup, const struct nestedsgx_ioc_limit *argument)
{
	struct nsgx_share *group;
	int err;

	if (!cgroup->level || cgroup->level > NESTEDSGX_MAX_GROUP_DEPTH)
		return -EOPNOTSUPP;
	guard(mutex)(&groups_lock);
	prune();
	group = remember(cgroup);
	if (!group)
		return -ENOMEM;
	err = change_limits(group, argument->cap_pages, argument->reserve_pages);
	if (!group->cap && !group->reserve)
		forget(cgroup_id(cgroup));
	else if (!err)
		nsgx_enforce_cap(group);
	return err;
}

int nsgx_group_limit(const struct nestedsgx_ioc_limit __user *user_argument)
{
	struct nestedsgx_ioc_limit argument;
	struct cgroup *cgroup;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (copy_from_user(&argument, user_argument, sizeof(argument)))
		return -EFAULT;
	if (memchr_inv(argument.reserved, 0, sizeof(argument.reserved)))
		return -EINVAL;
	cgroup = cgroup_get_from_fd(argument.group_fd);
	if (IS_ERR(cgroup))
		return PTR_ERR(cgroup);
	err = limit(cgroup, &argument);
	cgroup_put(cgroup);
	return err;
}

/* Describes the first group after @info->id that has limits. Returns a reference to it, or NULL. */
struct cgroup *nsgx_group_next(struct nestedsgx_group_info *info)
{
	unsigned long id = info->id;
	struct nsgx_share *group;

	guard(mutex)(&groups_lock);
	if (!id)
		prune();
	do
		group = xa_find_after(&groups, &id, ULONG_MAX, XA_PRESENT);
	while (group && !nsgx_is_in_view(group->cgroup));
	if (!group)
		return NULL;
	*info = (struct nestedsgx_group_info){
		.id = id,
		.cap_pages = group->cap,
		.reserve_pages = group->reserve,
		.epc_pages = READ_ONCE(group->used[NSGX_EPC]),
	};
	cgroup_get(group->cgroup);
	return group->cgroup;
}
