// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Queues the pages that a loader adds a few at a time, and sends them in one EADD.
 *
 * A page is queued only if that EADD cannot refuse it: it has its record, its version slot, a
 * promise of an EPC page and a copy of its content. The rest of the driver then treats it as
 * resident, except that it has no EPC page number yet. So any code that needs that number, or the
 * enclave's measurement, calls nsgx_queue_send() first.
 */
#include <linux/io.h>
#include <linux/slab.h>

#include "monitor.h"
#include "page.h"

/* A queue holds up to 2 MiB of copies. No control group pays for them, so there are few. */
#define QUEUE_PAGES	NESTEDSGX_MAX_BATCH
#define MAX_QUEUES	8

/* If an allocation fails, the page goes to the monitor at once, which needs no memory. */
#define GFP_QUEUE	(GFP_KERNEL | NSGX_GFP_OPTIONAL)

static atomic_t queues;

bool nsgx_queues_exist(void)
{
	return atomic_read(&queues);
}

bool nsgx_queues_are_used_up(void)
{
	return atomic_read(&queues) == MAX_QUEUES;
}

static bool open_queue(struct nsgx_enclave *enclave)
{
	if (!atomic_add_unless(&queues, 1, MAX_QUEUES))
		return false;
	WRITE_ONCE(enclave->queue, kmalloc_array(QUEUE_PAGES, sizeof(*enclave->queue), GFP_QUEUE));
	if (!enclave->queue)
		atomic_dec(&queues);
	return enclave->queue;
}

/* Most of a loader's pages are zeros, and memchr_inv() takes five instructions for each word. */
static bool is_all_zeros(const u64 *words)
{
	for (const u64 *end = words + PAGE_SIZE / sizeof(*words); words < end; words += 8)
		if (words[0] | words[1] | words[2] | words[3] |
		    words[4] | words[5] | words[6] | words[7])
			return false;
	return true;
}

static void drop_content(const struct nestedsgx_eadd_mixed_entry *entry)
{
	if (entry->flags & NESTEDSGX_EADD_ZEROS)
		return;
	free_page((unsigned long)__va(entry->source));
	atomic_long_dec(&nsgx_usage.copies);
}

/* Reads @source into @entry. Returns false for want of memory, or if EADD would refuse it. */
static bool take_content(struct nestedsgx_eadd_mixed_entry *entry, const void *source, bool is_tcs)
{
	const struct sgx_tcs *tcs;
	void *copy;

	if (is_all_zeros(source)) {
		entry->flags |= NESTEDSGX_EADD_ZEROS;
		return true;
	}
	copy = (void *)__get_free_page(GFP_QUEUE);
	if (!copy)
		return false;
	memcpy(copy, source, PAGE_SIZE);
	entry->source = __pa(copy);
	atomic_long_inc(&nsgx_usage.copies);

	/* The loader can still change the source, so it is the copy that is checked. */
	tcs = copy;
	if (!is_tcs || !memchr_inv(tcs->reserved, 0, sizeof(tcs->reserved)))
		return true;
	drop_content(entry);
	return false;
}

static bool get_room(struct nsgx_share *share)
{
	u32 claimed = nsgx_share_claim(share, 1);
	bool promised = claimed && nsgx_epc_promise();

	nsgx_share_settle(share, claimed, promised);
	return promised;
}

/**
 * nsgx_queue_page() - Add a page to an enclave without a call
 * @enclave:	the enclave, locked and not initialized
 * @page:	the page's record, which nsgx_page_prepare() has seen
 * @source:	its content, which is not read again
 * @secinfo:	its SECINFO.FLAGS, which have passed the checks of Linux's own driver
 * @flags:	NESTEDSGX_EADD_MEASURE or 0
 *
 * Return: whether the page was added. If not, the caller sends the queue and then the page,
 * and so gets the monitor's own answer.
 */
bool nsgx_queue_page(struct nsgx_enclave *enclave, struct nsgx_page *page, struct page *source,
		     u64 secinfo, u32 flags)
{
	struct nestedsgx_eadd_mixed_entry entry = {
		.linear = page->address,
		.secinfo = secinfo,
		.flags = flags,
	};

	lockdep_assert_held(&enclave->lock);
	if (!(nsgx_limits.features & NESTEDSGX_FEATURE_EADD_MIXED))
		return false;
	if (!enclave->queue && !open_queue(enclave))
		return false;
	if (!take_content(&entry, page_address(source), page->type == SGX_PAGE_TYPE_TCS))
		return false;
	if (!get_room(enclave->share)) {
		drop_content(&entry);
		return false;
	}

	enclave->queue[enclave->queued++] = entry;
	nsgx_page_arrived(enclave, page, NESTEDSGX_NO_PAGE);
	if (enclave->queued == QUEUE_PAGES)
		nsgx_queue_send(enclave);
	return true;
}

/*
 * Sends the enclave's queue, if it has one, and frees it. This fails only if the host does not run
 * the monitor. The pages that are left then go missing, and EINIT refuses the measurement.
 */
void nsgx_queue_send(struct nsgx_enclave *enclave)
{
	struct nestedsgx_eadd_mixed_entry *list = enclave->queue;
	struct nestedsgx_eadd request;

	lockdep_assert_held(&enclave->lock);
	if (!list)
		return;
	request = (struct nestedsgx_eadd){
		.enclave = enclave->handle,
		.list = __pa(list),
		.count = enclave->queued,
		.flags = NESTEDSGX_EADD_MIXED,
	};
	if (request.count && nsgx_call(EADD, &request))
		pr_err_ratelimited("EADD failed and queued pages are lost: %s; %s\n",
				   nestedsgx_status_text(request.head.status),
				   nestedsgx_detail_text(request.head.detail));
	nsgx_epc_end_promises(request.count);

	for (u32 i = 0; i < request.count; i++) {
		struct nsgx_page *page = nsgx_page_at(enclave, list[i].linear);

		drop_content(&list[i]);
		if (i < request.done)
			page->epc_page = list[i].page;
		else
			nsgx_page_free(enclave, page);
	}
	enclave->queued = 0;
	WRITE_ONCE(enclave->queue, NULL);
	kfree(list);
	atomic_dec(&queues);
}
