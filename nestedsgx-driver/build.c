// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The ioctls of /dev/sgx_enclave, which build an enclave. The checks here are
 * those that give Linux's errnos; the monitor makes SGX's own.
 */
#include <linux/file.h>
#include <linux/io.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include <asm/processor.h>
#include <asm/sgx.h>
#include <uapi/asm/sgx.h>

#include "enclave.h"
#include "monitor.h"

#define CPUID_SGX1 BIT(0)

/* Logs the reason for a refusal and evaluates to its errno. */
#define refuse(err, leaf, format, ...) \
	(nsgx_log(leaf " refused: " format, ##__VA_ARGS__), (err))

/* What a SIGSTRUCT may insist on. */
static struct {
	u64 attributes;
	u64 xfrm;
	u32 miscselect;
} offered __ro_after_init;

/* Opening /dev/sgx_provision is all there is to it: the descriptor is the right. */
const struct file_operations nsgx_provision_fops = {
	.owner = THIS_MODULE,
};

int __init nsgx_read_capabilities(void)
{
	u32 eax, ebx, ecx, edx;

	cpuid_count(SGX_CPUID, 0, &eax, &ebx, &ecx, &edx);
	if (!(eax & CPUID_SGX1)) {
		pr_err("CPUID does not offer SGX1\n");
		return -ENODEV;
	}
	offered.miscselect = ebx & ~SGX_MISC_RESERVED_MASK;

	cpuid_count(SGX_CPUID, 1, &eax, &ebx, &ecx, &edx);
	offered.attributes = ((u64)ebx << 32 | eax) & ~SGX_ATTR_RESERVED_MASK;
	offered.xfrm = (u64)edx << 32 | ecx;
	return 0;
}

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

static int enclave_create(struct nsgx_enclave *enclave, void __user *user_argument)
{
	struct sgx_secs *secs __free(kfree) = NULL;
	struct nestedsgx_ecreate request = {};
	struct sgx_enclave_create argument;
	int err;

	if (enclave->stage != NSGX_OPENED)
		return -EINVAL;
	if (copy_from_user(&argument, user_argument, sizeof(argument)))
		return -EFAULT;
	secs = copy_to_new_page(argument.src, sizeof(*secs));
	if (IS_ERR(secs))
		return PTR_ERR(secs);
	if (!is_power_of_2(secs->size))
		return refuse(-EINVAL, "ECREATE", "SECS.SIZE is %#llx, not a power of two",
			      secs->size);

	request.secs = __pa(secs);
	err = nsgx_call(ECREATE, &request);
	if (err)
		return nsgx_refused("ECREATE", &request.head, err);

	enclave->handle = request.enclave;
	enclave->secs_page = request.secs_page;
	enclave->base = secs->base;
	enclave->size = secs->size;
	enclave->attributes = secs->attributes;
	enclave->allowed_attributes = SGX_ATTR_UNPRIV_MASK;
	WRITE_ONCE(enclave->stage, NSGX_CREATED);
	return 0;
}

/**
 * struct batch - Pages on their way into the enclave in one EADD
 * @request:	the call. Each step may cut its count short, and then returns why
 * @list:	its list
 * @sources:	the pages that @list names, each with a reference
 * @max_access:	the most that the new pages may be mapped with
 */
struct batch {
	struct nestedsgx_eadd request;
	struct nestedsgx_eadd_entry *list;
	struct page **sources;
	vm_flags_t max_access;
};

static int check_secinfo(const struct sgx_secinfo *secinfo, vm_flags_t *max_access)
{
	u64 access = secinfo->flags & SGX_SECINFO_PERMISSION_MASK;

	if (secinfo->flags & SGX_SECINFO_RESERVED_MASK ||
	    memchr_inv(secinfo->reserved, 0, sizeof(secinfo->reserved)))
		return refuse(-EINVAL, "EADD", "A reserved field of SECINFO is not zero");

	switch (secinfo->flags & SGX_SECINFO_PAGE_TYPE_MASK) {
	case SGX_SECINFO_REG:
		if ((access & (SGX_SECINFO_R | SGX_SECINFO_W)) == SGX_SECINFO_W)
			return refuse(-EINVAL, "EADD", "SECINFO allows writing but not reading");
		static_assert(SGX_SECINFO_R == VM_READ && SGX_SECINFO_W == VM_WRITE &&
			      SGX_SECINFO_X == VM_EXEC);
		*max_access = access;
		return 0;
	case SGX_SECINFO_TCS:
		/* EADD would clear them, and the measurement would not be the signer's. */
		if (access)
			return refuse(-EINVAL, "EADD", "The SECINFO of a TCS has permissions");
		*max_access = VM_READ | VM_WRITE;
		return 0;
	default:
		return refuse(-EINVAL, "EADD", "The page type in SECINFO is neither REG nor TCS");
	}
}

/* A measurement cannot be undone, so the pages' slots are made before it. */
static int reserve_slots(struct nsgx_enclave *enclave, struct nestedsgx_eadd *request)
{
	for (u32 i = 0; i < request->count; i++) {
		int err = xa_insert(&enclave->pages, PFN_DOWN(request->linear) + i, NULL,
				    GFP_KERNEL);

		if (!err)
			continue;
		request->count = i;
		if (err == -EBUSY)
			nsgx_log("EADD refused: There is a page at offset %#llx already",
				 request->linear + PFN_PHYS(i) - enclave->base);
		return err;
	}
	return 0;
}

/* Returns how many of @wanted pages it got from the one mapping at @source, or an errno. */
static long get_some_sources(unsigned long source, unsigned long wanted, struct page **pages)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, source);
	long got;

	if (!vma)
		return -EFAULT;
	if (!(vma->vm_flags & VM_MAYEXEC))
		return refuse(-EACCES, "EADD", "The source is on a noexec mount");
	got = get_user_pages(source, min(wanted, PFN_DOWN(vma->vm_end - source)), 0, pages);
	return got > 0 ? got : -EFAULT;
}

static int get_sources(struct batch *batch, unsigned long source)
{
	u32 count = 0;
	long got = 0;

	mmap_read_lock(current->mm);
	for (; count < batch->request.count; count += got) {
		got = get_some_sources(source + PFN_PHYS(count), batch->request.count - count,
				       batch->sources + count);
		if (got < 0)
			break;
	}
	mmap_read_unlock(current->mm);

	batch->request.count = count;
	return min(got, 0L);
}

static int eadd(struct batch *batch)
{
	struct nestedsgx_eadd *request = &batch->request;
	int err;

	if (!request->count)
		return 0;
	for (u32 i = 0; i < request->count; i++)
		batch->list[i] = (struct nestedsgx_eadd_entry){
			.source = page_to_phys(batch->sources[i]),
		};
	err = nsgx_call(EADD, request);
	release_pages(batch->sources, request->count);
	return err ? nsgx_refused("EADD", &request->head, err) : 0;
}

/* Adds request.done pages. An error is that of the first page that was not added. */
static int add_batch(struct nsgx_enclave *enclave, struct batch *batch, unsigned long source)
{
	struct nestedsgx_eadd *request = &batch->request;
	unsigned long first = PFN_DOWN(request->linear);
	u32 reserved;
	int err;

	err = reserve_slots(enclave, request);
	reserved = request->count;
	err = get_sources(batch, source) ?: err;
	err = eadd(batch) ?: err;

	for (u32 i = 0; i < request->done; i++)
		xa_store(&enclave->pages, first + i,
			 nsgx_page_entry(batch->list[i].page, batch->max_access), GFP_KERNEL);
	for (u32 i = request->done; i < reserved; i++)
		xa_release(&enclave->pages, first + i);
	return err;
}

/* Only a fatal signal stops this: the common loaders mishandle a short count. */
static int add_batches(struct nsgx_enclave *enclave, struct sgx_enclave_add_pages *argument,
		       struct batch *batch)
{
	u32 capacity = min_t(u64, PFN_DOWN(argument->length), NESTEDSGX_MAX_BATCH);
	struct nestedsgx_eadd *request = &batch->request;
	int err;

	batch->list = kmalloc_array(capacity, sizeof(*batch->list), GFP_KERNEL);
	batch->sources = kmalloc_array(capacity, sizeof(*batch->sources), GFP_KERNEL);
	err = batch->list && batch->sources ? 0 : -ENOMEM;

	while (!err && argument->count < argument->length) {
		request->list = __pa(batch->list);
		request->linear = enclave->base + argument->offset + argument->count;
		request->count = min_t(u64, PFN_DOWN(argument->length - argument->count), capacity);
		request->done = 0;
		err = fatal_signal_pending(current) ?
			-EINTR : add_batch(enclave, batch, argument->src + argument->count);
		argument->count += PFN_PHYS(request->done);
		cond_resched();
	}

	kfree(batch->sources);
	kfree(batch->list);
	return err;
}

static int enclave_add_pages(struct nsgx_enclave *enclave,
			     struct sgx_enclave_add_pages __user *user_argument)
{
	struct batch batch = { .request.enclave = enclave->handle };
	struct sgx_enclave_add_pages argument;
	struct sgx_secinfo secinfo;
	int err;

	if (enclave->stage != NSGX_CREATED)
		return -EINVAL;
	if (copy_from_user(&argument, user_argument, sizeof(argument)))
		return -EFAULT;
	if (!PAGE_ALIGNED(argument.src | argument.offset | argument.length))
		return refuse(-EINVAL, "EADD", "The source, offset or length is not page-aligned");
	if (!argument.length || argument.offset >= enclave->size ||
	    argument.length > enclave->size - argument.offset)
		return refuse(-EINVAL, "EADD",
			      "%#llx bytes at offset %#llx are no part of an enclave of %#lx bytes",
			      argument.length, argument.offset, enclave->size);
	if (copy_from_user(&secinfo, u64_to_user_ptr(argument.secinfo), sizeof(secinfo)))
		return -EFAULT;
	err = check_secinfo(&secinfo, &batch.max_access);
	if (err)
		return err;

	batch.request.secinfo[0] = secinfo.flags;
	if (argument.flags & SGX_PAGE_MEASURE)
		batch.request.flags = NESTEDSGX_EADD_MEASURE;
	argument.count = 0;
	err = add_batches(enclave, &argument, &batch);
	return put_user(argument.count, &user_argument->count) ?: err;
}

static int check_launch(const struct nsgx_enclave *enclave, const struct sgx_sigstruct *sigstruct)
{
	const struct sgx_sigstruct_body *body = &sigstruct->body;
	u32 vendor = sigstruct->header.vendor;
	u64 excess;

	if (vendor != 0 && vendor != 0x8086)
		return refuse(-EINVAL, "EINIT", "SIGSTRUCT.VENDOR is neither 0 nor 0x8086");

	excess = enclave->attributes & ~enclave->allowed_attributes;
	if (excess == SGX_ATTR_PROVISIONKEY)
		return refuse(-EACCES, "EINIT", "PROVISIONKEY needs /dev/sgx_provision");
	if (excess)
		return refuse(-EACCES, "EINIT", "The attributes %#llx are privileged", excess);

	excess = body->attributes & body->attributes_mask & ~offered.attributes;
	if (excess)
		return refuse(-EINVAL, "EINIT", "SIGSTRUCT needs the absent attributes %#llx",
			      excess);
	excess = body->miscselect & body->misc_mask & ~offered.miscselect;
	if (excess)
		return refuse(-EINVAL, "EINIT", "SIGSTRUCT needs the absent MISCSELECT bits %#llx",
			      excess);
	excess = body->xfrm & body->xfrm_mask & ~offered.xfrm;
	if (excess)
		return refuse(-EINVAL, "EINIT", "SIGSTRUCT needs the absent XFRM bits %#llx",
			      excess);
	return 0;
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

	request.sigstruct = __pa(sigstruct);
	err = nsgx_call(EINIT, &request);
	if (err)
		return nsgx_refused("EINIT", &request.head, err);

	/* Publishes the enclave's range to check_mapping(). */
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
		return enclave_add_pages(enclave, argument);
	case SGX_IOC_ENCLAVE_INIT:
		return enclave_init(enclave, argument);
	case SGX_IOC_ENCLAVE_PROVISION:
		return enclave_provision(enclave, argument);
	case SGX_IOC_ENCLAVE_RESTRICT_PERMISSIONS:
	case SGX_IOC_ENCLAVE_MODIFY_TYPES:
	case SGX_IOC_ENCLAVE_REMOVE_PAGES:
		/* These need SGX2. */
		return -ENODEV;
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
