// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The calls of the log's protocol, which services/log defines, and the memory for the records. */
#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/uaccess.h>
#include <linux/uuid.h>

#include "log.h"
#include "patient.h"

#define LOG_PROTOCOL		(0x4e4c4f47ULL << 32)
#define LOG_OPEN		(LOG_PROTOCOL | 0)
#define LOG_GIVE		(LOG_PROTOCOL | 1)
#define LOG_APPEND		(LOG_PROTOCOL | 2)
#define LOG_STATUS		(LOG_PROTOCOL | 3)
#define LOG_RELEASE		(LOG_PROTOCOL | 4)
#define LOG_ERR_SIGNATURE	0x80001001
#define ATTEST_ERR_NO_REPORT	0x80001000

#define KEY_SIZE		97
#define HEAD_SIZE		257
#define RELEASE_SIZE		144
#define NONCE_SIZE		64
#define REPORT_SIZE		1184

#define BLOCK_ORDER		get_order(SZ_2M)
#define MAX_BLOCKS		(NESTEDSGX_LOG_MAX_MEBIBYTES / 2)

/* The monitor's ring. Linux can read these blocks, but a write is a VMPL violation. */
static void *blocks[MAX_BLOCKS];
static unsigned int block_count;

DEFINE_FREE(operand, void *, if (!IS_ERR_OR_NULL(_T)) free_page((unsigned long)_T))

static u32 call_on(u64 number, const void *operand)
{
	u64 rcx = __pa(operand), rdx = 0;

	return nsgx_call_to_end(number, &rcx, &rdx);
}

/* A page that begins with a copy of @from, if that is not NULL. */
static void *new_operand(const void __user *from, size_t size)
{
	void *page __free(operand) = (void *)get_zeroed_page(GFP_KERNEL);

	if (!page)
		return ERR_PTR(-ENOMEM);
	if (from && copy_from_user(page, from, size))
		return ERR_PTR(-EFAULT);
	return_ptr(page);
}

bool nsgx_log_is_offered(void)
{
	return nsgx_is_offered(LOG_PROTOCOL);
}

static int open_with(const void __user *key)
{
	void *operand __free(operand) = new_operand(key, KEY_SIZE);

	if (IS_ERR(operand))
		return PTR_ERR(operand);
	switch (call_on(LOG_OPEN, operand)) {
	case SVSM_SUCCESS:
		return 0;
	case SVSM_ERR_INVALID_REQUEST:
		return -EEXIST;
	case SVSM_ERR_INVALID_PARAMETER:
		return -EKEYREJECTED;
	default:
		return -EIO;
	}
}

/* Opening cannot be undone, so all the memory is allocated first. This may succeed only once. */
int nsgx_log_open(const void __user *key, unsigned int mebibytes)
{
	const gfp_t flags = GFP_KERNEL | __GFP_COMP | __GFP_ZERO | __GFP_RETRY_MAYFAIL | __GFP_NOWARN;
	unsigned int wanted = mebibytes / 2, allocated, given = 0;
	int err;

	if (!wanted || wanted > MAX_BLOCKS || mebibytes % 2)
		return -EINVAL;
	if (wanted << BLOCK_ORDER > totalram_pages() / 2)
		return -ENOMEM;
	for (allocated = 0; allocated < wanted; allocated++) {
		blocks[allocated] = (void *)__get_free_pages(flags, BLOCK_ORDER);
		if (!blocks[allocated])
			break;
	}
	err = allocated < wanted ? -ENOMEM : open_with(key);
	if (err) {
		while (allocated--)
			free_pages((unsigned long)blocks[allocated], BLOCK_ORDER);
		return err;
	}

	/* Only the host can make this fail. Linux may then have lost the block, so it is not freed. */
	for (unsigned int i = 0; i < wanted; i++) {
		if (call_on(LOG_GIVE, blocks[i]) == SVSM_SUCCESS)
			blocks[given++] = blocks[i];
		cond_resched();
	}
	/* Pairs with nsgx_log_read(), which takes no lock. */
	smp_store_release(&block_count, given);
	return 0;
}

/**
 * nsgx_log_append() - Have the monitor store records, or else count them as refused
 * @records:	physically contiguous, each with a 16-bit length before its body
 * @count:	how many there are
 *
 * Return: whether the monitor has stored all of them.
 */
bool nsgx_log_append(const void *records, unsigned int count)
{
	u64 rcx = __pa(records), rdx = count;
	u32 result;

	/*
	 * Only RDX shows that the monitor has dealt with the records. The host can take a page of
	 * them away for one copy. It can also forge any result, by injecting a #VC for which Linux
	 * takes our VMGEXIT for a hypercall: see vc_handle_vmmcall() in arch/x86/coco/sev/core.c.
	 */
	do {
		result = nsgx_call_to_end(LOG_APPEND, &rcx, &rdx);
	} while (rdx);
	return result == SVSM_SUCCESS;
}

/*
 * Linux's sev-guest can make this call too. Making it here lets a collector work without that
 * driver and configfs, and with no system call that a full log might deny.
 */
static int attest(const struct nestedsgx_ioc_log_head *request, void *head)
{
	static const guid_t service = GUID_INIT(0x9c2e7b14, 0x6d35, 0x4a8f,
						0xb1, 0xc0, 0x5e, 0x83, 0xd7, 0xf2, 0x4a, 0x69);
	void *nonce __free(operand) = new_operand(u64_to_user_ptr(request->nonce), NONCE_SIZE);
	void *report __free(operand) = new_operand(NULL, 0);
	struct svsm_attest_call *block;
	u32 result;

	if (IS_ERR(nonce) || IS_ERR(report))
		return PTR_ERR(IS_ERR(nonce) ? nonce : report);
	block = nonce + NONCE_SIZE;
	block->report_buf = (struct svsm_loc_entry){ .pa = __pa(report), .len = PAGE_SIZE };
	block->nonce = (struct svsm_loc_entry){ .pa = __pa(nonce), .len = NONCE_SIZE };
	block->manifest_buf = (struct svsm_loc_entry){ .pa = __pa(head), .len = PAGE_SIZE };
	export_guid(block->service_guid, &service);

	result = call_on(SVSM_ATTEST_CALL(SVSM_ATTEST_SINGLE_SERVICE), block);
	if (result != SVSM_SUCCESS)
		return result == ATTEST_ERR_NO_REPORT ? -EAGAIN : -EIO;
	return copy_to_user(u64_to_user_ptr(request->report), report, REPORT_SIZE) ? -EFAULT : 0;
}

int nsgx_log_head(const struct nestedsgx_ioc_log_head *request)
{
	void *head __free(operand) = new_operand(NULL, 0);
	int err;

	if (IS_ERR(head))
		return PTR_ERR(head);
	if (request->nonce)
		err = attest(request, head);
	else
		err = call_on(LOG_STATUS, head) == SVSM_SUCCESS ? 0 : -EIO;
	if (err)
		return err;
	return copy_to_user(u64_to_user_ptr(request->head), head, HEAD_SIZE) ? -EFAULT : 0;
}

int nsgx_log_read(const struct nestedsgx_ioc_log_read *request)
{
	u64 count = smp_load_acquire(&block_count), size;

	if (request->length > count * SZ_2M)
		return -EINVAL;
	for (u64 done = 0; done < request->length; done += size) {
		u64 offset = request->offset + done;
		const void *from = blocks[offset / SZ_2M % count] + offset % SZ_2M;

		size = min(request->length - done, SZ_2M - offset % SZ_2M);
		if (copy_to_user(u64_to_user_ptr(request->buffer + done), from, size))
			return -EFAULT;
		cond_resched();
	}
	return 0;
}

int nsgx_log_release(const void __user *release)
{
	void *operand __free(operand) = new_operand(release, RELEASE_SIZE);

	if (IS_ERR(operand))
		return PTR_ERR(operand);
	switch (call_on(LOG_RELEASE, operand)) {
	case SVSM_SUCCESS:
		return 0;
	case LOG_ERR_SIGNATURE:
		return -EKEYREJECTED;
	case SVSM_ERR_INVALID_REQUEST:
	case SVSM_ERR_INVALID_PARAMETER:
		return -EINVAL;
	default:
		return -EIO;
	}
}
