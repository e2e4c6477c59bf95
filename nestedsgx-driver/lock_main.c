// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The module nestedsgx_lock, its files in /sys/kernel/nestedsgx_lock, and the order of the steps that
 * lock the kernel. Loading the module changes nothing.
 */
#include <linux/cpu.h>
#include <linux/kobject.h>
#include <linux/module.h>
#include <linux/suspend.h>
#include <linux/sysfs.h>

#include "lock.h"

static DEFINE_MUTEX(locking);
static bool is_locked;

/* Returns -EBUSY if there is an obstacle. */
static int check(void)
{
	DECLARE_SEQ_BUF(list, 256);

	nsgx_lock_list_obstacles(&list);
	if (!seq_buf_used(&list))
		return 0;
	pr_err("%.*s\n", (int)strcspn(seq_buf_str(&list), "\n"), list.buffer);
	return -EBUSY;
}

static int hand_over(u32 grace)
{
	struct nsgx_lock_tables *tables;
	int err;

	/*
	 * The monitor pins each frame for a moment, and a PVALIDATE that met such a pin would be fatal to
	 * Linux. This makes set_memory_decrypted() fail with EBUSY instead.
	 */
	guard(rwsem_write)(nsgx_linux.mem_enc_lock);
	guard(mutex)(nsgx_linux.module_mutex);
	guard(mutex)(nsgx_linux.text_mutex);
	tables = nsgx_lock_make_tables(grace);
	err = PTR_ERR_OR_ZERO(tables) ?: nsgx_lock_kernel(tables);
	if (!err)
		nsgx_lock_divert_patches(tables);
	return err;
}

static int refuse_and_hand_over(u32 grace)
{
	int err = nsgx_lock_refuse_new_code();

	if (err)
		return err;
	/* A CPU starts in a trampoline that is no part of the locked code. */
	cpu_hotplug_disable();
	/* An obstacle, a module or a link may have come up before Linux began to refuse them. */
	err = nsgx_lock_keep_all() ?: check() ?: hand_over(grace);
	if (err) {
		nsgx_linux.cpu_hotplug_enable();
		nsgx_lock_allow_new_code();
	}
	return err;
}

static int lock(u32 grace)
{
	unsigned int flags;
	int err;

	guard(mutex)(&locking);
	if (is_locked)
		return -EALREADY;
	/* Modules' init code must be freed first, or it would be locked in with the rest. */
	nsgx_linux.flush_module_init_free_work();
	/* This waits for a suspend that has begun, which the hooks could no longer refuse. */
	flags = lock_system_sleep();
	err = nsgx_lock_keep_all() ?: check() ?: refuse_and_hand_over(grace);
	unlock_system_sleep(flags);
	if (err) {
		nsgx_lock_release_all();
		return err;
	}
	is_locked = true;
	nsgx_lock_start_watching();
	pr_info("the kernel is locked\n");
	return 0;
}

/* Takes the grace, in seconds. */
static ssize_t lock_store(struct kobject *object, struct kobj_attribute *attribute, const char *text,
			  size_t length)
{
	u32 grace;

	if (!capable(CAP_SYS_MODULE))
		return -EPERM;
	return kstrtou32(text, 10, &grace) ?: lock(grace) ?: length;
}

static ssize_t obstacles_show(struct kobject *object, struct kobj_attribute *attribute, char *page)
{
	struct seq_buf list;

	seq_buf_init(&list, page, PAGE_SIZE - 1);
	nsgx_lock_list_obstacles(&list);
	return seq_buf_used(&list);
}

static ssize_t status_show(struct kobject *object, struct kobj_attribute *attribute, char *page)
{
	struct nsgx_lock_status status;

	nsgx_lock_status(&status);
	return sysfs_emit(page, "%*phN\n", (int)sizeof(status), &status);
}

static struct kobj_attribute lock_attribute = __ATTR_WO(lock);
static struct kobj_attribute obstacles_attribute = __ATTR_RO_MODE(obstacles, 0400);
static struct kobj_attribute status_attribute = __ATTR_RO(status);

static const struct attribute_group files = {
	.name = KBUILD_MODNAME,
	.attrs = (struct attribute *[]){
		&lock_attribute.attr, &obstacles_attribute.attr, &status_attribute.attr, NULL,
	},
};

static int __init lock_init(void)
{
	int err;

	if (!nsgx_lock_is_offered()) {
		pr_err("there is no monitor with a kernel lock: boot a current NestedSGX image\n");
		return -ENODEV;
	}
	err = nsgx_lock_find_linux() ?: nsgx_lock_find_hooks() ?: sysfs_create_group(kernel_kobj, &files);
	if (err)
		nsgx_lock_forget_hooks();
	return err;
}

static void __exit lock_exit(void)
{
	sysfs_remove_group(kernel_kobj, &files);
	nsgx_lock_forget_hooks();
}

module_init(lock_init);
module_exit(lock_exit);

MODULE_DESCRIPTION("The kernel lock of the NestedSGX monitor");
MODULE_LICENSE("Dual MIT/GPL");
