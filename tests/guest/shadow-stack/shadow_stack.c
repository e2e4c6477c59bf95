// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * For tests only: a stand-in for map_shadow_stack() on a processor without CET.
 *
 * To a driver, a shadow stack is private, anonymous memory with VM_WRITE and
 * VM_SHADOW_STACK (arch/x86/kernel/shstk.c), for whose pages pte_write() is true
 * (arch/x86/include/asm/pgtable.h). Ordinary memory that has been written lacks
 * only the second flag, which this module sets. The processor still lets the
 * process itself store there, so only the driver can refuse an enclave's store.
 */
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>

#include "shadow_stack.h"

static long shadow_stack_ioctl(struct file *device, unsigned int command, unsigned long address)
{
	struct vm_area_struct *vma;
	int err = -EINVAL;

	if (command != SHADOW_STACK_MARK)
		return -ENOTTY;
	if (!IS_ENABLED(CONFIG_X86_USER_SHADOW_STACK))
		return -EOPNOTSUPP;

	mmap_write_lock(current->mm);
	vma = vma_lookup(current->mm, address);
	if (vma && vma->vm_start == address && vma_is_anonymous(vma)) {
		vm_flags_set(vma, VM_SHADOW_STACK);
		err = 0;
	}
	mmap_write_unlock(current->mm);
	return err;
}

static const struct file_operations shadow_stack_fops = {
	.owner		= THIS_MODULE,
	.unlocked_ioctl	= shadow_stack_ioctl,
};

static struct miscdevice shadow_stack = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "shadow_stack",
	.fops	= &shadow_stack_fops,
};
module_misc_device(shadow_stack);

MODULE_DESCRIPTION("Test that an enclave cannot write a shadow stack");
MODULE_LICENSE("Dual MIT/GPL");
