// SPDX-License-Identifier: GPL-2.0 OR MIT
/* For tests only: lets root read and replace an evicted page where the driver keeps it. */
#include <linux/file.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "backing_store.h"
#include "page.h"

static int transfer(struct nsgx_enclave *enclave, unsigned long address, struct evicted_page *copy,
		    bool write)
{
	struct nsgx_page *page;
	ssize_t moved;
	loff_t offset;

	guard(mutex)(&enclave->lock);
	page = nsgx_page_at(enclave, address);
	if (!page || page->resident)
		return -ENOENT;

	offset = nsgx_page_offset(enclave, page);
	if (write) {
		page->pcmd = copy->pcmd;
		moved = kernel_write(enclave->backing, copy->content, PAGE_SIZE, &offset);
	} else {
		copy->pcmd = page->pcmd;
		moved = kernel_read(enclave->backing, copy->content, PAGE_SIZE, &offset);
	}
	return moved == PAGE_SIZE ? 0 : -EIO;
}

static bool is_enclave(const struct file *file)
{
	return file->f_op->owner && !strcmp(module_name(file->f_op->owner), "nestedsgx") &&
	       file->f_op->mmap;
}

static long backing_store_ioctl(struct file *device, unsigned int command, unsigned long argument)
{
	struct evicted_page *copy __free(kfree) = NULL;
	struct file *file __free(fput) = NULL;
	struct backing_store_access access;
	int err;

	if (command != BACKING_STORE_READ && command != BACKING_STORE_WRITE)
		return -ENOTTY;
	if (copy_from_user(&access, (void __user *)argument, sizeof(access)))
		return -EFAULT;
	file = fget(access.enclave_fd);
	if (!file || !is_enclave(file))
		return -EBADF;
	copy = memdup_user(u64_to_user_ptr(access.page), sizeof(*copy));
	if (IS_ERR(copy))
		return PTR_ERR(copy);

	err = transfer(file->private_data, access.address, copy, command == BACKING_STORE_WRITE);
	if (!err && copy_to_user(u64_to_user_ptr(access.page), copy, sizeof(*copy)))
		return -EFAULT;
	return err;
}

static const struct file_operations backing_store_fops = {
	.owner		= THIS_MODULE,
	.unlocked_ioctl	= backing_store_ioctl,
};

static struct miscdevice backing_store = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "backing_store",
	.fops	= &backing_store_fops,
};
module_misc_device(backing_store);

MODULE_DESCRIPTION("Test that evicted enclave pages cannot be changed");
MODULE_LICENSE("Dual MIT/GPL");
