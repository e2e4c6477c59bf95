/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* An enclave: what one open /dev/sgx_enclave stands for. */
#ifndef NSGX_ENCLAVE_H
#define NSGX_ENCLAVE_H

#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/xarray.h>

enum nsgx_stage {
	NSGX_OPENED,
	NSGX_CREATED,
	NSGX_INITIALIZED,
};

/**
 * struct nsgx_enclave - Lives as long as its file, which each mapping holds open
 * @ioctl_lock:		held by the one ioctl in progress, which alone writes
 *			the fields up to and including @pages
 * @stage:		how far the enclave is built; stored with release semantics
 * @handle:		the monitor's name for the enclave
 * @secs_page:		the EPC page of its SECS
 * @base:		the start of its linear range
 * @size:		the size of that range
 * @attributes:		SECS.ATTRIBUTES
 * @allowed_attributes:	those with which it may be initialized
 * @pages:		by linear page number, what nsgx_page_entry() makes
 * @spaces_lock:	protects @spaces
 * @spaces:		a struct nsgx_space for each process that has entered it
 */
struct nsgx_enclave {
	struct mutex ioctl_lock;
	enum nsgx_stage stage;
	u64 handle;
	u32 secs_page;
	unsigned long base;
	unsigned long size;
	u64 attributes;
	u64 allowed_attributes;
	struct xarray pages;
	spinlock_t spaces_lock;
	struct list_head spaces;
};

/* A page is known by its number in the EPC and the VM_ACCESS_FLAGS that it may be mapped with. */
static inline void *nsgx_page_entry(u32 epc_page, vm_flags_t max_access)
{
	return xa_mk_value(max_access << 32 | epc_page);
}

static inline u32 nsgx_page_number(const void *entry)
{
	return lower_32_bits(xa_to_value(entry));
}

static inline bool nsgx_page_allows(const void *entry, vm_flags_t flags)
{
	return !(flags & VM_ACCESS_FLAGS & ~upper_32_bits(xa_to_value(entry)));
}

static inline bool nsgx_enclave_contains(const struct nsgx_enclave *enclave, unsigned long address)
{
	return address - enclave->base < enclave->size;
}

/* enclave.c */
extern const struct file_operations nsgx_enclave_fops;
struct nsgx_enclave *nsgx_vma_enclave(const struct vm_area_struct *vma);

/* build.c */
extern const struct file_operations nsgx_provision_fops;
int nsgx_read_capabilities(void);
long nsgx_enclave_ioctl(struct file *file, unsigned int command, unsigned long argument);

#endif
