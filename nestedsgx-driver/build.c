// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The ioctls of /dev/sgx_enclave, which build an enclave. The checks here are
 * those that give the errnos of arch/x86/kernel/cpu/sgx/ioctl.c; the monitor makes
 * SGX's own.
 */
#include <crypto/sha2.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "file.h"
#include "monitor.h"
#include "paging.h"
#include "space.h"

#include <uapi/asm/sgx.h>

/* /dev/sgx_provision has no operations. An open descriptor proves the right to PROVISIONKEY. */
const struct file_operations nsgx_provision_fops = {
	.owner = THIS_MODULE,
};

/* Copies a structure from user space to the start of a page that the monitor can read. */
static void *copy_to_new_page(u64 source, size_t size)
{
	void *page = kzalloc(PAGE_SIZE, GFP_KERNEL);

	if (!page)
		return ERR_PTR(-ENOMEM);
	if (copy_from_user(page, u64_to_user_ptr(source), size)) {
		kfree(page);
		return ERR_PTR(-EFAULT);
	}
	return page;
}

static nsgx_result_t refuse_enclave(bool are_all_taken)
{
	if (are_all_taken)
		return nsgx_refuse(NSGX_NO_MEMORY, "ECREATE",
				   "There are %u enclaves already, the most that this EPC allows",
				   nsgx_limits.max_enclaves);
	return nsgx_refuse(NSGX_NO_MEMORY, "ECREATE",
			   "This user or control group has its share of the %u enclaves that this EPC allows",
			   nsgx_limits.max_enclaves);
}

static nsgx_result_t ecreate(struct nsgx_share *share, struct nestedsgx_ecreate *request)
{
	long free = nsgx_limits.max_enclaves - nsgx_total(NSGX_ENCLAVES);
	nsgx_result_t result;

	if (!nsgx_share_acquire(share, NSGX_ENCLAVES, 1, free))
		return refuse_enclave(free <= 0);
	result = nsgx_call_taking_fixed(share, ECREATE, request);
	if (result)
		nsgx_share_add(share, NSGX_ENCLAVES, -1);
	if (result == NSGX_TABLE_FULL)
		return refuse_enclave(true);
	return nsgx_refused("ECREATE", &request->head, result);
}

/* Takes what the enclave needs, and runs ECREATE. After a failure it holds nothing. */
static int admit(struct nsgx_enclave *enclave, struct nestedsgx_ecreate *request)
{
	int err;

	nsgx_groups_prune();
	enclave->share = nsgx_share_of_user(enclave->cgroup, enclave->owner);
	if (!enclave->share)
		return -ENOMEM;
	err = nsgx_roster_reserve(enclave) ?: nsgx_resident_reserve(enclave, 0) ?:
	      nsgx_with_room(enclave, ecreate(enclave->share, request));
	if (err) {
		nsgx_resident_release(enclave);
		nsgx_roster_remove(enclave);
		nsgx_share_put(enclave->share);
		enclave->share = NULL;
	}
	return err;
}

static int enclave_create(struct nsgx_enclave *enclave, void __user *user_argument)
{
	struct sgx_secs *secs __free(kfree) = NULL;
	struct nestedsgx_ecreate request = {};
	struct sgx_enclave_create argument;
	struct file *backing;
	int err;

	if (enclave->stage != NSGX_OPENED)
		return -EINVAL;
	if (copy_from_user(&argument, user_argument, sizeof(argument)))
		return -EFAULT;
	secs = copy_to_new_page(argument.src, sizeof(*secs));
	if (IS_ERR(secs))
		return PTR_ERR(secs);
	if (!is_power_of_2(secs->size))
		return nsgx_refuse(-EINVAL, "ECREATE", "SECS.SIZE is %#llx, not a power of two",
				   secs->size);
	if (!nsgx_offers("ECREATE", secs->attributes, secs->xfrm, secs->miscselect))
		return -EIO;

	/* The file is sparse. If the size is too large for a file, ECREATE refuses it below. */
	backing = shmem_file_setup("SGX backing", min_t(u64, secs->size, MAX_LFS_FILESIZE),
				   NSGX_SHMEM_SPARSE);
	if (IS_ERR(backing))
		return PTR_ERR(backing);
	request.secs = __pa(secs);
	err = admit(enclave, &request);
	if (err) {
		fput(backing);
		return err;
	}

	enclave->handle = request.enclave;
	enclave->secs_page = request.secs_page;
	enclave->base = secs->base;
	enclave->size = secs->size;
	enclave->ssa_frame_size = PFN_PHYS(secs->ssa_frame_size);
	enclave->attributes = secs->attributes;
	enclave->allowed_attributes = SGX_ATTR_UNPRIV_MASK;
	enclave->backing = backing;
	nsgx_reclaim_add(enclave);
	nsgx_roster_add(enclave);
	/* Pairs with nsgx_enclave_stage(). */
	smp_store_release(&enclave->stage, NSGX_CREATED);
	return 0;
}

static int check_launch(const struct nsgx_enclave *enclave, const struct sgx_sigstruct *sigstruct)
{
	const struct sgx_sigstruct_body *body = &sigstruct->body;
	u32 vendor = sigstruct->header.vendor;
	u64 excess;

	if (vendor != 0 && vendor != 0x8086)
		return nsgx_refuse(-EINVAL, "EINIT", "SIGSTRUCT.VENDOR is neither 0 nor 0x8086");

	excess = enclave->attributes & ~enclave->allowed_attributes;
	if (excess == SGX_ATTR_PROVISIONKEY)
		return nsgx_refuse(-EACCES, "EINIT", "PROVISIONKEY needs /dev/sgx_provision");
	if (excess)
		return nsgx_refuse(-EACCES, "EINIT", "The attributes %#llx are privileged", excess);

	return nsgx_offers("EINIT", body->attributes & body->attributes_mask,
			   body->xfrm & body->xfrm_mask,
			   body->miscselect & body->misc_mask) ? 0 : -EINVAL;
}

static int enclave_init(struct nsgx_enclave *enclave, void __user *user_argument)
{
	struct nestedsgx_einit request = { .enclave = enclave->handle };
	struct sgx_sigstruct *sigstruct __free(kfree) = NULL;
	struct sgx_enclave_init argument;
	int err;

	if (enclave->stage != NSGX_CREATED)
		return -EINVAL;
	if (copy_from_user(&argument, user_argument, sizeof(argument)))
		return -EFAULT;
	sigstruct = copy_to_new_page(argument.sigstruct, sizeof(*sigstruct));
	if (IS_ERR(sigstruct))
		return PTR_ERR(sigstruct);
	err = check_launch(enclave, sigstruct);
	if (err)
		return err;

	scoped_guard(mutex, &enclave->lock)
		nsgx_queue_send(enclave);
	err = nsgx_resident_reserve_tables(enclave);
	if (err)
		return err;
	request.sigstruct = __pa(sigstruct);
	err = nsgx_errno(nsgx_refused("EINIT", &request.head, nsgx_call(EINIT, &request)));
	if (err)
		return err;

	/* EINIT has checked both. */
	memcpy(enclave->mrenclave, sigstruct->body.mrenclave, sizeof(enclave->mrenclave));
	sha256(sigstruct->modulus, sizeof(sigstruct->modulus), enclave->mrsigner);
	/* Pairs with nsgx_enclave_stage(). */
	smp_store_release(&enclave->stage, NSGX_INITIALIZED);
	return 0;
}

static int enclave_provision(struct nsgx_enclave *enclave, void __user *user_argument)
{
	struct sgx_enclave_provision argument;
	struct file *file __free(fput) = NULL;

	if (copy_from_user(&argument, user_argument, sizeof(argument)))
		return -EFAULT;
	file = fget(argument.fd);
	if (!file || file->f_op != &nsgx_provision_fops)
		return -EINVAL;
	enclave->allowed_attributes |= SGX_ATTR_PROVISIONKEY;
	return 0;
}

static int dispatch(struct nsgx_enclave *enclave, unsigned int command, void __user *argument)
{
	switch (command) {
	case SGX_IOC_ENCLAVE_CREATE:
		return enclave_create(enclave, argument);
	case SGX_IOC_ENCLAVE_ADD_PAGES:
		return nsgx_add_pages(enclave, argument);
	case SGX_IOC_ENCLAVE_INIT:
		return enclave_init(enclave, argument);
	case SGX_IOC_ENCLAVE_PROVISION:
		return enclave_provision(enclave, argument);
	case SGX_IOC_ENCLAVE_RESTRICT_PERMISSIONS:
		return nsgx_offers_sgx2("EMODPR") ? nsgx_restrict_permissions(enclave, argument) :
						    -ENODEV;
	case SGX_IOC_ENCLAVE_MODIFY_TYPES:
		return nsgx_offers_sgx2("EMODT") ? nsgx_modify_types(enclave, argument) : -ENODEV;
	case SGX_IOC_ENCLAVE_REMOVE_PAGES:
		return nsgx_offers_sgx2("Removing pages") ? nsgx_remove_pages(enclave, argument) :
							    -ENODEV;
	default:
		return -ENOIOCTLCMD;
	}
}

long nsgx_enclave_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct nsgx_enclave *enclave = file->private_data;
	int err;

	if (!mutex_trylock(&enclave->ioctl_lock))
		return -EBUSY;
	err = dispatch(enclave, command, (void __user *)argument);
	mutex_unlock(&enclave->ioctl_lock);
	return err;
}
