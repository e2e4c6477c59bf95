// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Opening and closing /dev/sgx_enclave. An enclave lives as long as its open file. */
#include <linux/cred.h>
#include <linux/file.h>
#include <linux/memcontrol.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "compat.h"
#include "file.h"
#include "paging.h"
#include "space.h"
#include "vma.h"

static unsigned long enclave_get_unmapped_area(struct file *file, unsigned long address,
					       unsigned long length, unsigned long offset,
					       unsigned long flags)
{
	if ((flags & MAP_TYPE) == MAP_PRIVATE)
		return -EINVAL;
	return nsgx_get_unmapped_area(file, address, length, offset, flags);
}

static struct cgroup *get_current_cgroup(void)
{
	struct cgroup *cgroup;

	guard(rcu)();
	/* This fails only for a group that the caller has just been moved out of. */
	do
		cgroup = task_dfl_cgroup(current);
	while (!cgroup_tryget(cgroup));
	return cgroup;
}

static int enclave_open(struct inode *inode, struct file *file)
{
	struct nsgx_enclave *enclave = kzalloc(sizeof(*enclave), GFP_KERNEL_ACCOUNT);

	if (!enclave)
		return -ENOMEM;
	enclave->entries = alloc_percpu_gfp(u64, GFP_KERNEL_ACCOUNT);
	if (!enclave->entries) {
		kfree(enclave);
		return -ENOMEM;
	}
	mutex_init(&enclave->ioctl_lock);
	enclave->opener = get_task_pid(current, PIDTYPE_TGID);
	enclave->user = current_euid();
	enclave->owner = nsgx_current_owner();
	enclave->cgroup = get_current_cgroup();
	enclave->memcg = get_mem_cgroup_from_mm(current->mm);
	ida_init(&enclave->versions);
	xa_init_flags(&enclave->faults, XA_FLAGS_ACCOUNT);
	mutex_init(&enclave->lock);
	xa_init_flags(&enclave->pages, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&enclave->by_age);
	enclave->oldest = U64_MAX;
	xa_init_flags(&enclave->version_arrays, XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&enclave->spaces);
	file->private_data = enclave;
	return 0;
}

static void free_enclave(struct rcu_head *rcu)
{
	struct nsgx_enclave *enclave = container_of(rcu, struct nsgx_enclave, rcu);

	free_percpu(enclave->entries);
	kfree(enclave);
}

static int enclave_release(struct inode *inode, struct file *file)
{
	struct nsgx_enclave *enclave = file->private_data;

	if (enclave->stage != NSGX_OPENED) {
		nsgx_roster_remove(enclave);
		scoped_guard(mutex, &enclave->lock)
			nsgx_queue_send(enclave);
		nsgx_crash_report(enclave);
		nsgx_space_destroy_all(enclave);
		nsgx_pages_destroy(enclave);
		/* Do this last, so that a thread that is short of EPC waits for these pages. */
		nsgx_reclaim_remove(enclave);
		fput(enclave->backing);
		nsgx_resident_release(enclave);
		nsgx_share_add(enclave->share, NSGX_ENCLAVES, -1);
		nsgx_share_put(enclave->share);
	}
	xa_destroy(&enclave->version_arrays);
	mutex_destroy(&enclave->lock);
	ida_destroy(&enclave->versions);
	mem_cgroup_put(enclave->memcg);
	cgroup_put(enclave->cgroup);
	put_pid(enclave->last_process);
	put_pid(enclave->opener);
	mutex_destroy(&enclave->ioctl_lock);
	call_rcu(&enclave->rcu, free_enclave);
	return 0;
}

const struct file_operations nsgx_enclave_fops = {
	.owner			= THIS_MODULE,
	.open			= enclave_open,
	.release		= enclave_release,
	.unlocked_ioctl		= nsgx_enclave_ioctl,
	.compat_ioctl		= compat_ptr_ioctl,
	.mmap			= nsgx_enclave_mmap,
	.get_unmapped_area	= enclave_get_unmapped_area,
};
