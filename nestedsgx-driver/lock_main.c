// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The module nestedsgx_lock, its files in /sys/kernel/nestedsgx_lock, and the order of the steps that
 * lock the kernel. Loading the module changes nothing.
 */
#include <linux/cpu.h>
#include <linux/kobject.h>
#include <linux/module.h>
#include <linux/slab.h>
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

/* A module that went could never come back. */
static void keep_modules(void)
{
	struct module *module;

	list_for_each_entry(module, nsgx_linux.modules, list)
		try_module_get(module);
}

/*
 * Linux could not patch the call to such a program out again, and would free the program all the same.
 * Only security modules get past the check, such as systemd's for RestrictFileSystems=.
 */
static void keep_bpf_attached(void)
{
	struct bpf_link *link;

	for (u32 id = 0; (link = nsgx_linux.bpf_link_get_curr_or_next(&id)); id++) {
		if (link->type != BPF_LINK_TYPE_TRACING)
			bpf_link_put(link);
	}
}

static int hand_over(u32 grace)
{
	struct nsgx_lock_tables *tables;
	int err;

	guard(mutex)(nsgx_linux.module_mutex);
	guard(mutex)(nsgx_linux.text_mutex);
	tables = nsgx_lock_make_tables(grace);
	if (IS_ERR(tables))
		return PTR_ERR(tables);
	err = nsgx_lock_kernel(tables);
	if (err) {
		nsgx_lock_free_tables(tables);
		return err;
	}
	nsgx_lock_divert_patches(tables);
	keep_modules();
	return 0;
}

static int lock(u32 grace)
{
	int err;

	guard(mutex)(&locking);
	if (is_locked)
		return -EALREADY;
	/* The code with which modules have started must be gone, or it would stay for good. */
	nsgx_linux.flush_module_init_free_work();
	err = check() ?: nsgx_lock_refuse_new_code();
	if (err)
		return err;
	/* A CPU starts in a trampoline that is no part of the locked code. */
	cpu_hotplug_disable();
	/* An obstacle may have come up before Linux began to refuse them. */
	err = check() ?: hand_over(grace);
	if (err) {
		nsgx_linux.cpu_hotplug_enable();
		nsgx_lock_allow_new_code();
		return err;
	}
	is_locked = true;
	keep_bpf_attached();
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
	if (!nsgx_lock_is_offered()) {
		pr_err("there is no monitor with a kernel lock: boot a current NestedSGX image\n");
		return -ENODEV;
	}
	return nsgx_lock_find_linux() ?: sysfs_create_group(kernel_kobj, &files);
}

/* Once the kernel is locked, the module holds a reference to itself, as to all others. */
static void __exit lock_exit(void)
{
	sysfs_remove_group(kernel_kobj, &files);
}

module_init(lock_init);
module_exit(lock_exit);

MODULE_DESCRIPTION("The kernel lock of the NestedSGX monitor");
MODULE_LICENSE("Dual MIT/GPL");
