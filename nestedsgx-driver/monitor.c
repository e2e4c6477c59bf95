// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Runs requests to their end, and turns refusals into errnos and log lines. */
#include <linux/irqflags.h>
#include <linux/pid.h>
#include <linux/ratelimit.h>
#include <linux/sched.h>

#include "monitor.h"

DEFINE_PER_CPU(struct nestedsgx_driver_status, nsgx_counters);
struct nestedsgx_monitor_status nsgx_limits __ro_after_init;

static int status_to_errno(u32 status)
{
	switch (status) {
	case NESTEDSGX_STATUS_OK:
		return 0;
	case NESTEDSGX_STATUS_SGX_ERROR:
		return -EPERM;
	case NESTEDSGX_STATUS_NOT_GUEST_MEMORY:
		return -EFAULT;
	case NESTEDSGX_STATUS_OUT_OF_EPC:
		return -ENOSPC;
	case NESTEDSGX_STATUS_OUT_OF_HANDLES:
		return -EMFILE;
	default:
		return -EIO;
	}
}

/**
 * __nsgx_call() - Repeat a call until the monitor has finished it
 * @call:	one of NESTEDSGX_CALL_*
 * @request:	the call's block
 * @size:	the size of that block
 *
 * Context: May reschedule. Allocates nothing.
 * Return: 0, -EPERM for an SGX error code, -EFAULT for memory that the monitor
 * will not use, -ENOSPC for a full EPC, -EMFILE for a full table, or else -EIO.
 */
int __nsgx_call(u32 call, struct nestedsgx_head *request, size_t size)
{
	int err;

	nsgx_count(monitor_calls);
	*request = (struct nestedsgx_head){ .size = size };
	for (;;) {
		scoped_guard(irqsave)
			err = nsgx_svsm_call(call, request);
		if (err)
			return err;
		if (request->status != NESTEDSGX_STATUS_UNFINISHED)
			return status_to_errno(request->status);
		cond_resched();
	}
}

/* Says what an errno cannot. Applications cause these lines, so they are limited. */
void nsgx_log(const char *format, ...)
{
	static DEFINE_RATELIMIT_STATE(limit, DEFAULT_RATELIMIT_INTERVAL, 100);
	struct va_format message = { .fmt = format };
	va_list arguments;

	if (!__ratelimit(&limit))
		return;
	va_start(arguments, format);
	message.va = &arguments;
	pr_notice("%s[%d]: %pV\n", current->comm, task_pid_nr(current), &message);
	va_end(arguments);
}

/* Logs why the monitor refused @request, if it did, and returns @err. */
int nsgx_refused(const char *what, const struct nestedsgx_head *request, int err)
{
	/* These are not final: see nsgx_make_room(). */
	if (err == -ENOSPC || err == -EMFILE)
		return err;
	if (request->sgx_error)
		nsgx_log("%s refused with %s: %s", what,
			 nestedsgx_sgx_error_text(request->sgx_error),
			 nestedsgx_detail_text(request->detail));
	else if (request->detail)
		nsgx_log("%s refused: %s", what, nestedsgx_detail_text(request->detail));
	else if (request->status)
		nsgx_log("%s refused: %s", what, nestedsgx_status_text(request->status));
	return err;
}
