// SPDX-License-Identifier: GPL-2.0 OR MIT
/* /dev/nestedsgx, for what Linux's SGX interface lacks: status, limits, entry by ioctl, and quotes. */
#include <linux/module.h>
#include <linux/ptrace.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/uaccess.h>

#include <asm/sev.h>

#include "entry.h"
#include "monitor.h"
#include "paging.h"
#include "quote.h"

static void sum_counters(struct nestedsgx_driver_status *sum)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		const struct nestedsgx_driver_status *part = per_cpu_ptr(&nsgx_counters, cpu);

		sum->ioctl_entries += READ_ONCE(part->ioctl_entries);
		sum->trap_entries += READ_ONCE(part->trap_entries);
		sum->monitor_calls += READ_ONCE(part->monitor_calls);
		sum->epc_faults += READ_ONCE(part->epc_faults);
		sum->host_faults += READ_ONCE(part->host_faults);
		sum->invalidations += READ_ONCE(part->invalidations);
		sum->exceptions += READ_ONCE(part->exceptions);
		sum->reclaims += READ_ONCE(part->reclaims);
		sum->tables_reclaimed += READ_ONCE(part->tables_reclaimed);
		sum->exitless_entries += READ_ONCE(part->exitless_entries);
		sum->exitless_fallbacks += READ_ONCE(part->exitless_fallbacks);
	}
}

static int report_status(struct nestedsgx_ioc_status __user *status)
{
	struct nestedsgx_driver_status driver = {
		.ioctl_version = NESTEDSGX_IOCTL_VERSION,
		.vmpl = snp_vmpl,
	};
	struct nestedsgx_query query = {};
	int err;

	/* The monitor's figures must include every page that an ioctl has added. */
	nsgx_send_all_queues();
	err = nsgx_errno(nsgx_query(&query));
	if (err)
		return err;
	driver.resident_pages = atomic_long_read(&nsgx_usage.resident);
	driver.evicted_pages = atomic_long_read(&nsgx_usage.evicted);
	sum_counters(&driver);
	if (copy_to_user(&status->monitor, &query.monitor, sizeof(query.monitor)) ||
	    copy_to_user(&status->driver, &driver, sizeof(driver)))
		return -EFAULT;
	return 0;
}

/*
 * Gives the caller the path of @cgroup as /proc would show it, and drops the reference. A path that
 * is too long is cut short, so that no group can hide its enclaves or those after them.
 */
static int report_path(struct cgroup *cgroup, const u64 __user *address)
{
	char *path __free(kfree) = NULL;
	u64 buffer;

	if (!cgroup)
		return -ENOENT;
	path = kzalloc(NESTEDSGX_GROUP_PATH_SIZE, GFP_KERNEL);
	if (path)
		cgroup_path_ns(cgroup, path, NESTEDSGX_GROUP_PATH_SIZE, current->nsproxy->cgroup_ns);
	cgroup_put(cgroup);
	if (!path)
		return -ENOMEM;
	if (get_user(buffer, address) ||
	    copy_to_user(u64_to_user_ptr(buffer), path, NESTEDSGX_GROUP_PATH_SIZE))
		return -EFAULT;
	return 0;
}

static int next_enclave(struct nestedsgx_ioc_next_enclave __user *argument)
{
	struct nestedsgx_enclave_info info;
	int err = get_user(info.id, &argument->info.id) ?:
		  report_path(nsgx_roster_next(&info), &argument->group);

	if (err)
		return err;
	return copy_to_user(&argument->info, &info, sizeof(info)) ? -EFAULT : 0;
}

static int next_group(struct nestedsgx_ioc_next_group __user *argument)
{
	struct nestedsgx_group_info info;
	int err = get_user(info.id, &argument->info.id) ?:
		  report_path(nsgx_group_next(&info), &argument->group);

	if (err)
		return err;
	return copy_to_user(&argument->info, &info, sizeof(info)) ? -EFAULT : 0;
}

static int enter(struct nestedsgx_ioc_enter __user *user_argument)
{
	struct nestedsgx_ioc_enter argument;
	struct nsgx_entry entry;

	if (copy_from_user(&argument, user_argument, sizeof(argument)))
		return -EFAULT;
	if (!nsgx_is_entry_leaf(argument.registers.rax) ||
	    argument.flags & ~(u64)NESTEDSGX_ENTER_FOLLOW_STACK ||
	    memchr_inv(argument.reserved, 0, sizeof(argument.reserved)))
		return -EINVAL;

	nsgx_count(ioctl_entries);
	nsgx_entry_init(&entry);
	entry.request.registers = argument.registers;
	scoped_guard(irq)
		nsgx_entry_attempt(&entry);
	nsgx_entry_complete(&entry);
	if (entry.request.outcome.exit == NESTEDSGX_EXIT_NONE)
		return -ERESTARTNOINTR;

	argument.registers = entry.request.registers;
	argument.outcome = entry.request.outcome;
	if (copy_to_user(user_argument, &argument, offsetofend(typeof(argument), outcome)))
		return -EFAULT;
	if (argument.flags & NESTEDSGX_ENTER_FOLLOW_STACK)
		current_pt_regs()->sp = argument.registers.rsp;
	return 0;
}

static long control_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	switch (command) {
	case NESTEDSGX_IOC_STATUS:
		return report_status((void __user *)argument);
	case NESTEDSGX_IOC_ENTER:
		return enter((void __user *)argument);
	case NESTEDSGX_IOC_TARGET_INFO:
		return nsgx_target_info((void __user *)argument);
	case NESTEDSGX_IOC_QUOTE:
		return nsgx_quote((void __user *)argument);
	case NESTEDSGX_IOC_REFRESH:
		return nsgx_refresh_report();
	case NESTEDSGX_IOC_NEXT_ENCLAVE:
		return next_enclave((void __user *)argument);
	case NESTEDSGX_IOC_NEXT_GROUP:
		return next_group((void __user *)argument);
	case NESTEDSGX_IOC_LIMIT:
		return nsgx_group_limit((void __user *)argument);
	default:
		return -ENOIOCTLCMD;
	}
}

const struct file_operations nsgx_control_fops = {
	.owner		= THIS_MODULE,
	.unlocked_ioctl	= control_ioctl,
};
