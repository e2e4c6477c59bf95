/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Calls that never give up on a host that does not run the monitor, unlike those of the SGX driver.
 * Such a host could otherwise lose a record of the log, or a patch of the locked kernel. One file of
 * a module includes this.
 */
#ifndef NSGX_PATIENT_H
#define NSGX_PATIENT_H

#include <linux/cc_platform.h>
#include <linux/irqflags.h>
#include <linux/percpu.h>

#include "vmgexit.h"

static DEFINE_PER_CPU(struct svsm_ca *, calling_area);

/* Returns the monitor's first answer. Interrupts must be disabled. */
static inline u32 nsgx_call_once(u64 number, u64 *rcx, u64 *rdx)
{
	u64 rax = number;

	if (unlikely(!this_cpu_read(calling_area)))
		this_cpu_write(calling_area, nsgx_calling_area());
	while (!nsgx_try_call(this_cpu_read(calling_area), &rax, rcx, rdx))
		cpu_relax();
	return rax;
}

static inline bool nsgx_is_unfinished(u32 result)
{
	return result == SVSM_ERR_BUSY || result == SVSM_ERR_INCOMPLETE;
}

/* Returns the monitor's final answer. */
static inline u32 nsgx_call_to_end(u64 number, u64 *rcx, u64 *rdx)
{
	u32 result;

	guard(irqsave)();
	do {
		result = nsgx_call_once(number, rcx, rdx);
	} while (nsgx_is_unfinished(result));
	return result;
}

/* Whether there is a monitor that has version 1 of the protocol whose first call is @protocol. */
static inline bool nsgx_is_offered(u64 protocol)
{
	u64 rcx = protocol | 1, rdx = 0;

	return cc_platform_has(CC_ATTR_GUEST_SEV_SNP) && snp_vmpl &&
	       nsgx_call_to_end(NSGX_QUERY_PROTOCOL, &rcx, &rdx) == SVSM_SUCCESS && rcx;
}

#endif
