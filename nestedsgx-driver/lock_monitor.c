// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The calls of the lock's protocol, which services/lock defines. The host can forge any result in
 * RAX (see nsgx_log_append()), so success is believed only where memory shows it.
 */
#include <linux/hrtimer.h>
#include <linux/sched.h>
#include <linux/smp.h>

#include "compat.h"
#include "lock.h"
#include "patient.h"

#define LOCK_PROTOCOL		(0x4e4c434bULL << 32)
#define LOCK_PREPARE		(LOCK_PROTOCOL | 0)
#define LOCK_LOCK		(LOCK_PROTOCOL | 1)
#define LOCK_STATUS		(LOCK_PROTOCOL | 2)
#define LOCK_PATCH		(LOCK_PROTOCOL | 3)
#define LOCK_WATCH		(LOCK_PROTOCOL | 4)
#define LOCK_ERR_LOST_FRAME	0x80001101

static DEFINE_PER_CPU(struct hrtimer, watch_timer);

static u32 call(u64 number, u64 rcx, u64 rdx)
{
	return nsgx_call_to_end(number, &rcx, &rdx);
}

bool nsgx_lock_is_offered(void)
{
	return nsgx_is_offered(LOCK_PROTOCOL);
}

void nsgx_lock_status(struct nsgx_lock_status *status)
{
	/* The alignment keeps it within one page. */
	struct nsgx_lock_status answer __aligned(64) = {};

	while (!READ_ONCE(answer.tag[0])) {
		call(LOCK_STATUS, slow_virt_to_phys(&answer), 0);
		cond_resched();
	}
	*status = answer;
}

/*
 * Returns an error only if the monitor has taken no permission yet. Any other failure is a panic, since
 * a kernel that is half locked can neither be patched nor be trusted.
 */
int nsgx_lock_kernel(const struct nsgx_lock_tables *tables)
{
	u32 result = call(LOCK_PREPARE, __pa(tables), 0);
	struct nsgx_lock_status status;
	u64 rcx = 0, rdx = 0;

	if (result != SVSM_SUCCESS) {
		pr_err("the monitor refuses the tables: %#x\n", result);
		return -EIO;
	}
	do {
		scoped_guard(irqsave)
			result = nsgx_call_once(LOCK_LOCK, &rcx, &rdx);
		cond_resched();
	} while (nsgx_is_unfinished(result));
	nsgx_lock_status(&status);
	if (status.locked && status.sites == tables->sites && status.grace == tables->grace)
		return 0;
	if (status.locked || result != LOCK_ERR_LOST_FRAME)
		panic(pr_fmt("the monitor has not made the lock that was asked for: %#x"), result);
	pr_err("the host has the page at %#llx, and could bring it back as code; reboot, without efi=noruntime\n", rcx);
	return -EIO;
}

/* A write that does not arrive is fatal, as it is in Linux's own __text_poke(). */
void nsgx_lock_patch(const struct nsgx_lock_site *site, u64 value)
{
	u32 result;

	for (int i = 0; i < NSGX_MAX_ATTEMPTS; i++) {
		result = call(LOCK_PATCH, site->linear, value);
		if (!memcmp((void *)site->linear, &value, site->length))
			return;
	}
	panic(pr_fmt("the monitor does not patch %pS with %*ph: %#x"), (void *)site->linear, site->length,
	      &value, result);
}

static enum hrtimer_restart watch(struct hrtimer *timer)
{
	call(LOCK_WATCH, 0, 0);
	hrtimer_forward_now(timer, NSEC_PER_SEC);
	return HRTIMER_RESTART;
}

/* A hard interrupt still arrives on a CPU that waits for a spinlock of the one that is stuck. */
static void start_watching_here(void *unused)
{
	struct hrtimer *timer = this_cpu_ptr(&watch_timer);

	nsgx_hrtimer_setup(timer, watch, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	hrtimer_start(timer, NSEC_PER_SEC, HRTIMER_MODE_REL_PINNED_HARD);
}

void nsgx_lock_start_watching(void)
{
	on_each_cpu(start_watching_here, NULL, true);
}
