// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Counts the free pages of the EPC, so that queue.c can reserve one without calling the monitor.
 *
 * The monitor allocates the pages, but only when this driver calls it. Each such call first claims
 * the most pages that it could take. A promise is a claim of one page for a later call. Freed pages
 * go unnoticed until the next QUERY, so the account can show too few free pages, but never too
 * many.
 */
#include <linux/spinlock.h>

#include "monitor.h"

/**
 * struct account - Pages, counted since the module was loaded
 * @claimed:	pages of all claims, promises included
 * @settled:	pages of the claims whose calls have ended
 * @promised:	pages of the promises whose calls have not ended yet
 * @limit:	the value up to which @claimed is certain to be backed by free pages
 */
static struct account {
	u64 claimed;
	u64 settled;
	u64 promised;
	u64 limit;
} account;

static DEFINE_SPINLOCK(account_lock);

/* QUERY, whose answer also brings the account up to date. */
nsgx_result_t nsgx_query(struct nestedsgx_query *query)
{
	/*
	 * Read this before the call. A claim that is settled later may take its pages after the
	 * monitor has counted, and must still count against the new limit.
	 */
	u64 settled = READ_ONCE(account.settled);
	nsgx_result_t result = nsgx_call(QUERY, query);

	if (result)
		return result;
	spin_lock(&account_lock);
	account.limit = settled + query->monitor.free_epc_pages;
	spin_unlock(&account_lock);
	return NSGX_OK;
}

static bool try_promise(void)
{
	bool is_free;

	spin_lock(&account_lock);
	is_free = account.claimed < account.limit;
	if (is_free) {
		account.claimed++;
		account.promised++;
	}
	spin_unlock(&account_lock);
	return is_free;
}

/* Reserves one free page for a later call by the caller. Returns false if there is none. */
bool nsgx_epc_promise(void)
{
	struct nestedsgx_query query;

	if (try_promise())
		return true;
	query = (struct nestedsgx_query){};
	return !nsgx_query(&query) && try_promise();
}

/* Ends the claims on @pages, of which @promised were promises. */
static void settle(u32 pages, u32 promised)
{
	spin_lock(&account_lock);
	account.promised -= promised;
	WRITE_ONCE(account.settled, account.settled + pages);
	spin_unlock(&account_lock);
}

/* Ends promises, once their call has been made or never will be. */
void nsgx_epc_end_promises(u32 pages)
{
	settle(pages, pages);
}

/*
 * Claims up to @most pages and returns how many, or 0 if there are not even @least. Without
 * promises there is nothing to protect, and the monitor decides whether the pages fit.
 */
static u32 try_claim(u32 least, u32 most)
{
	s64 pages = most;

	spin_lock(&account_lock);
	if (account.promised)
		pages = min_t(s64, pages, account.limit - account.claimed);
	if (pages < least)
		pages = 0;
	account.claimed += pages;
	spin_unlock(&account_lock);
	return pages;
}

/**
 * __nsgx_call_taking() - Make a call that may take pages from the EPC
 * @call:	one of NESTEDSGX_CALL_*
 * @request:	the call's block
 * @size:	the size of that block
 * @pages:	the most that it can take
 *
 * Return: the call's result, or NSGX_EPC_FULL without a call if it could take a promised page.
 */
nsgx_result_t __nsgx_call_taking(u32 call, struct nestedsgx_head *request, size_t size, u32 pages)
{
	nsgx_result_t result;

	if (!try_claim(pages, pages))
		return NSGX_EPC_FULL;
	result = __nsgx_call(call, request, size);
	settle(pages, 0);
	return result;
}

/* Like __nsgx_call_taking(), for a call that takes one page for @share if it succeeds. */
nsgx_result_t __nsgx_call_taking_one(struct nsgx_share *share, u32 call,
				     struct nestedsgx_head *request, size_t size)
{
	nsgx_result_t result;

	if (!nsgx_share_claim(share, 1))
		return NSGX_EPC_FULL;
	result = __nsgx_call_taking(call, request, size, 1);
	nsgx_share_settle(share, 1, !result);
	return result;
}

/* Claims as many of @wanted pages as are free, and returns how many. */
static u32 claim_some(u32 wanted)
{
	struct nestedsgx_query query = {};

	if (!wanted || try_claim(wanted, wanted))
		return wanted;
	/* The account may not know yet of the pages that were evicted for this call. */
	nsgx_query(&query);
	return try_claim(1, wanted);
}

/**
 * __nsgx_call_taking_each() - Make a call that takes a page from the EPC for each entry of a list
 * @share:	the user of the pages
 * @call:	one of NESTEDSGX_CALL_*
 * @request:	the call's block
 * @size:	the size of that block
 * @count:	the block's count of entries, which is as before when this returns
 * @done:	the block's count of entries that are done, which must be less than *@count
 *
 * The list is cut to what the caps allow, and to the number of free pages that are not promised. If
 * the call waited until the whole list fit, another loader that always has a queue could starve it.
 *
 * Return: the call's result, or NSGX_EPC_FULL if it was cut short, as when the monitor runs out.
 */
nsgx_result_t __nsgx_call_taking_each(struct nsgx_share *share, u32 call,
				      struct nestedsgx_head *request, size_t size, u32 *count,
				      const u32 *done)
{
	u32 first = *done, wanted = *count - first;
	u32 allowed = nsgx_share_claim(share, wanted), pages = claim_some(allowed);
	nsgx_result_t result = NSGX_OK;

	if (pages) {
		*count = first + pages;
		result = __nsgx_call(call, request, size);
		*count = first + wanted;
		settle(pages, 0);
	}
	nsgx_share_settle(share, allowed, *done - first);
	return !result && pages < wanted ? NSGX_EPC_FULL : result;
}
