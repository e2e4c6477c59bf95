// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The module nestedsgx_log, and its device /dev/nestedsgx-log: programs write lines to it, and its
 * ioctls start and export the monitor's protected log. It needs nothing of the SGX driver.
 */
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/unistd.h>
#include <asm/hypervisor.h>

#include "log.h"

#define MAX_LINE	4096

/* The line that an open file has begun. A C library ends its writes anywhere. */
struct line {
	struct mutex lock;
	size_t length;
	/* One byte more shows whether the line ends at the limit. */
	char text[MAX_LINE + 1];
};

static void choose(struct nestedsgx_log_rules *rules, unsigned int call)
{
	rules->calls[call / 64] |= BIT_ULL(call % 64);
}

static int start(struct nestedsgx_ioc_log_start *request)
{
	static DEFINE_MUTEX(start_lock);
	struct nestedsgx_log_rules *rules = &request->rules;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (rules->flags & ~NESTEDSGX_LOG_DENY)
		return -EINVAL;
	if (memchr_inv(rules->calls, 0, sizeof(rules->calls))) {
		/* With io_uring, a program could do the work of a chosen call without making it. */
		choose(rules, __NR_io_uring_setup);
		/* A module's relocations can write to the kernel before its notifier is called. */
		choose(rules, __NR_init_module);
		choose(rules, __NR_finit_module);
	}
	guard(mutex)(&start_lock);
	if (nsgx_log_has_begun())
		return -EEXIST;
	err = nsgx_log_prepare_batch();
	if (err)
		return err;
	/* The log cannot be closed again, so it is opened last. */
	err = nsgx_log_hook(rules) ?: nsgx_log_open(u64_to_user_ptr(request->key), rules->mebibytes);
	if (err)
		nsgx_log_unhook();
	else
		nsgx_log_begin(rules);
	return err;
}

static long log_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	union {
		struct nestedsgx_ioc_log_start start;
		struct nestedsgx_ioc_log_head head;
		struct nestedsgx_ioc_log_read read;
		struct nestedsgx_ioc_log_release release;
	} request;

	if (_IOC_TYPE(command) != _IOC_TYPE(NESTEDSGX_IOC_LOG_START) || _IOC_SIZE(command) > sizeof(request))
		return -ENOTTY;
	if (!(file->f_mode & FMODE_READ))
		return -EBADF;
	if (copy_from_user(&request, (void __user *)argument, _IOC_SIZE(command)))
		return -EFAULT;

	switch (command) {
	case NESTEDSGX_IOC_LOG_START:
		return start(&request.start);
	case NESTEDSGX_IOC_LOG_HEAD:
		nsgx_log_flush();
		return nsgx_log_head(&request.head);
	case NESTEDSGX_IOC_LOG_READ:
		return nsgx_log_read(&request.read);
	case NESTEDSGX_IOC_LOG_RELEASE:
		return nsgx_log_release(u64_to_user_ptr(request.release.release));
	default:
		return -ENOTTY;
	}
}

/* A line that is refused is dropped whole, so that its start is not joined to the next one. */
static int store(struct line *line, size_t length)
{
	line->length = 0;
	return nsgx_log_ahead(NESTEDSGX_LOG_KIND_LINE, line->text, length) ? 0 : -ENOSPC;
}

/* Takes bytes up to the end of one line, and returns how many. */
static ssize_t take(struct line *line, const char __user *from, size_t count)
{
	size_t begun = line->length, size = min(count, sizeof(line->text) - begun);
	char *end;

	if (copy_from_user(line->text + begun, from, size))
		return -EFAULT;
	end = memchr(line->text + begun, '\n', size);
	if (end)
		return store(line, end - line->text) ?: end + 1 - line->text - begun;
	if (begun + size > MAX_LINE)
		return store(line, MAX_LINE) ?: MAX_LINE - begun;
	line->length += size;
	return size;
}

static ssize_t log_write(struct file *file, const char __user *from, size_t count, loff_t *position)
{
	struct line *line = file->private_data;
	size_t done = 0;

	if (!nsgx_log_has_begun())
		return -ENXIO;
	guard(mutex)(&line->lock);
	while (done < count && !fatal_signal_pending(current)) {
		ssize_t taken = take(line, from + done, count - done);

		if (taken < 0)
			return done ?: taken;
		done += taken;
		cond_resched();
	}
	return done;
}

static int log_open(struct inode *inode, struct file *file)
{
	struct line *line = kzalloc(sizeof(*line), GFP_KERNEL_ACCOUNT);

	if (!line)
		return -ENOMEM;
	mutex_init(&line->lock);
	file->private_data = line;
	return stream_open(inode, file);
}

static int log_release(struct inode *inode, struct file *file)
{
	struct line *line = file->private_data;

	if (line->length)
		store(line, line->length);
	kfree(line);
	return 0;
}

static const struct file_operations log_fops = {
	.owner = THIS_MODULE,
	.open = log_open,
	.write = log_write,
	.unlocked_ioctl = log_ioctl,
	.release = log_release,
};

static struct miscdevice log_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "nestedsgx-log",
	.fops = &log_fops,
};

static int __init log_init(void)
{
	if (!nsgx_log_is_offered()) {
		pr_err("there is no monitor with a protected log: boot a current NestedSGX image\n");
		return -ENODEV;
	}
	/* See vmware_sev_es_hcall_finish(), and nsgx_log_append(), which relies on RDX. */
	if (hypervisor_is_type(X86_HYPER_VMWARE)) {
		pr_err("the host calls itself VMware, so Linux would let it forge the monitor's answers\n");
		return -ENODEV;
	}
	return misc_register(&log_device);
}

/* There is no exit function, so rmmod fails. Forcing it leaves the hooks in place, and crashes Linux. */
module_init(log_init);

MODULE_DESCRIPTION("The protected log of the NestedSGX monitor");
MODULE_LICENSE("Dual MIT/GPL");
