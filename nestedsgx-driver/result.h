/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The result of a call to the monitor, or of a step that makes such calls.
 *
 * Some results only tell the driver what to do next, and no application may see them. So results
 * are not errnos, and sparse refuses to mix the two. Only nsgx_errno() converts a result to an
 * errno.
 */
#ifndef NSGX_RESULT_H
#define NSGX_RESULT_H

#include <linux/bug.h>
#include <linux/errno.h>
#include <linux/types.h>

typedef unsigned int __bitwise nsgx_result_t;

#define NSGX_OK			((__force nsgx_result_t)0)

/* These are not final. nsgx_make_room() deals with the first three. */
#define NSGX_EPC_FULL		((__force nsgx_result_t)1)
#define NSGX_NO_ROOM_TO_GROW	((__force nsgx_result_t)2)	/* It is full for a new page. */
#define NSGX_TABLE_FULL		((__force nsgx_result_t)3)	/* The monitor has no free handle. */
#define NSGX_AGAIN		((__force nsgx_result_t)4)	/* The step must be repeated. */

#define NSGX_NO_MEMORY		((__force nsgx_result_t)5)
#define NSGX_NO_PAGE		((__force nsgx_result_t)6)	/* No usable page is there. */
#define NSGX_BAD_MEMORY		((__force nsgx_result_t)7)	/* Not validated guest memory. */
#define NSGX_SGX_ERROR		((__force nsgx_result_t)8)	/* A leaf gave one of Intel's codes. */
#define NSGX_KILLED		((__force nsgx_result_t)9)	/* A fatal signal is pending. */
#define NSGX_FAILED		((__force nsgx_result_t)10)

static inline bool nsgx_needs_room(nsgx_result_t result)
{
	return result == NSGX_EPC_FULL || result == NSGX_NO_ROOM_TO_GROW ||
	       result == NSGX_TABLE_FULL;
}

/* The result of a step that adds pages, as opposed to one that an enclave needs to keep running. */
static inline nsgx_result_t nsgx_growing(nsgx_result_t result)
{
	return result == NSGX_EPC_FULL ? NSGX_NO_ROOM_TO_GROW : result;
}

static inline int nsgx_errno(nsgx_result_t result)
{
	switch (result) {
	case NSGX_OK:
		return 0;
	case NSGX_EPC_FULL:
	case NSGX_NO_ROOM_TO_GROW:
	case NSGX_TABLE_FULL:
	case NSGX_NO_MEMORY:
		return -ENOMEM;
	case NSGX_NO_PAGE:
	case NSGX_BAD_MEMORY:
		return -EFAULT;
	case NSGX_SGX_ERROR:
		return -EPERM;
	case NSGX_KILLED:
		return -EINTR;
	default:
		WARN_ON_ONCE(result != NSGX_FAILED);
		return -EIO;
	}
}

#endif
