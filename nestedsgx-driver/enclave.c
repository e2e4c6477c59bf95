// SPDX-License-Identifier: GPL-2.0 OR MIT
/* /dev/sgx_enclave as a file: opening, mapping and the enclave's end. */
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/personality.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "enclave.h"
#include "monitor.h"
#include "space.h"

static int check_mapping(struct nsgx_enclave *enclave, unsigned long start, unsigned long end,
			 vm_flags_t flags)
{
	unsigned long index;
	void *page;

	/* Pairs with the release in enclave_init(). Before that, loaders map anything. */
	if (smp_load_acquire(&enclave->stage) == NSGX_INITIALIZED &&
	    !(nsgx_enclave_contains(enclave, start) && nsgx_enclave_contains(enclave, end - 1)))
		return -EACCES;

	if (current->personality & READ_IMPLIES_EXEC)
		return -EACCES;

	xa_for_each_range(&enclave->pages, index, page, PFN_DOWN(start), PFN_DOWN(end - 1)) {
		if (!nsgx_page_allows(page, flags))
			return -EACCES;
		cond_resched();
	}
	return 0;
}

/* Linux's own page tables never map the EPC: its VMPL has no access to it. */
static vm_fault_t enclave_vma_fault(struct vm_fault *vmf)
{
	return VM_FAULT_SIGBUS;
}

/*
 * With no page table to change, mprotect() tells no notifier. The caller holds
 * mmap_lock for writing, so no miss can bring the old access back.
 */
static int enclave_vma_mprotect(struct vm_area_struct *vma, unsigned long start,
				unsigned long end, unsigned long flags)
{
	struct nsgx_enclave *enclave = nsgx_vma_enclave(vma);
	struct nsgx_space *space;
	int err;

	err = check_mapping(enclave, start, end, flags);
	if (err)
		return err;

	space = nsgx_space_find(enclave, vma->vm_mm);
	if (space && (flags ^ vma->vm_flags) & VM_ACCESS_FLAGS)
		nsgx_space_invalidate(space, start, end);
	return 0;
}

static const struct vm_operations_struct enclave_vm_ops = {
	.fault		= enclave_vma_fault,
	.mprotect	= enclave_vma_mprotect,
};

/* Returns the enclave that @vma maps, or NULL. It lives while mmap_lock is held. */
struct nsgx_enclave *nsgx_vma_enclave(const struct vm_area_struct *vma)
{
	return vma->vm_ops == &enclave_vm_ops ? vma->vm_file->private_data : NULL;
}

static int enclave_mmap(struct file *file, struct vm_area_struct *vma)
{
	int err = check_mapping(file->private_data, vma->vm_start, vma->vm_end, vma->vm_flags);

	if (err)
		return err;
	vma->vm_ops = &enclave_vm_ops;
	vm_flags_set(vma, VM_PFNMAP | VM_IO | VM_DONTEXPAND | VM_DONTDUMP);
	return 0;
}

static unsigned long enclave_get_unmapped_area(struct file *file, unsigned long address,
					       unsigned long length, unsigned long offset,
					       unsigned long flags)
{
	if ((flags & MAP_TYPE) == MAP_PRIVATE)
		return -EINVAL;
	return mm_get_unmapped_area(current->mm, file, address, length, offset, flags);
}

static int enclave_open(struct inode *inode, struct file *file)
{
	struct nsgx_enclave *enclave = kzalloc(sizeof(*enclave), GFP_KERNEL_ACCOUNT);

	if (!enclave)
		return -ENOMEM;
	mutex_init(&enclave->ioctl_lock);
	xa_init_flags(&enclave->pages, XA_FLAGS_ACCOUNT);
	spin_lock_init(&enclave->spaces_lock);
	INIT_LIST_HEAD(&enclave->spaces);
	file->private_data = enclave;
	return 0;
}

static void eremove(struct nsgx_enclave *enclave, const u32 *list, u32 count)
{
	struct nestedsgx_eremove request = {
		.enclave = enclave->handle,
		.list = __pa(list),
		.count = count,
	};

	if (nsgx_call(EREMOVE, &request))
		pr_err_ratelimited("EREMOVE failed and EPC pages are lost: %s; %s\n",
				   nestedsgx_status_text(request.head.status),
				   nestedsgx_detail_text(request.head.detail));
}

static void remove_pages(struct nsgx_enclave *enclave)
{
	u32 *list = kmalloc_array(NESTEDSGX_MAX_BATCH, sizeof(*list), GFP_KERNEL | __GFP_NOFAIL);
	unsigned long index;
	u32 count = 0;
	void *page;

	xa_for_each(&enclave->pages, index, page) {
		list[count++] = nsgx_page_number(page);
		if (count == NESTEDSGX_MAX_BATCH) {
			eremove(enclave, list, count);
			count = 0;
			cond_resched();
		}
	}
	list[count++] = enclave->secs_page;
	eremove(enclave, list, count);
	kfree(list);
}

static int enclave_release(struct inode *inode, struct file *file)
{
	struct nsgx_enclave *enclave = file->private_data;

	nsgx_space_destroy_all(enclave);
	if (enclave->stage != NSGX_OPENED)
		remove_pages(enclave);
	xa_destroy(&enclave->pages);
	mutex_destroy(&enclave->ioctl_lock);
	kfree(enclave);
	return 0;
}

const struct file_operations nsgx_enclave_fops = {
	.owner			= THIS_MODULE,
	.open			= enclave_open,
	.release		= enclave_release,
	.unlocked_ioctl		= nsgx_enclave_ioctl,
	.compat_ioctl		= compat_ptr_ioctl,
	.mmap			= enclave_mmap,
	.get_unmapped_area	= enclave_get_unmapped_area,
};
