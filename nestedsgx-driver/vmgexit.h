/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The SVSM calling convention, for each module in this folder. Linux exports neither its own
 * routine nor its GHCBs, so this one asks for VMPL0 through the GHCB MSR, as Linux does early in
 * its boot: see svsm_perform_msr_protocol() in arch/x86/coco/sev/shared.c.
 */
#ifndef NSGX_VMGEXIT_H
#define NSGX_VMGEXIT_H

#include <asm/msr.h>
#include <asm/page.h>
#include <asm/sev.h>

/* An attempt is lost if an NMI arrives within a few instructions of it: see nsgx_try_call(). */
#define NSGX_MAX_ATTEMPTS	16

#define NSGX_QUERY_PROTOCOL	SVSM_CORE_CALL(6)

/* This CPU's calling area. Linux's own #VC handler answers the read (arch/x86/coco/sev/core.c). */
static inline struct svsm_ca *nsgx_calling_area(void)
{
	return __va(native_read_msr(MSR_SVSM_CAA));
}

static __always_inline void nsgx_write_ghcb_msr(u64 value)
{
	native_wrmsr(MSR_AMD64_SEV_ES_GHCB, lower_32_bits(value), upper_32_bits(value));
}

/*
 * Returns whether the SVSM served the call. Interrupts must be disabled. @rdx is NULL for a call
 * that has no use for that register.
 *
 * Every NMI overwrites the GHCB MSR, in __sev_es_nmi_complete() of
 * arch/x86/coco/sev/core.c: before VMGEXIT that loses the request,
 * and after it the reply. So the MSR's reply is ignored. A #VC would do the
 * same harm as an NMI, hence the untraced MSR accessors and the absence of
 * anything else between them.
 *
 * A cleared pending byte is not enough either. The NMI's handler executes a
 * VMGEXIT of its own, and if the SVSM runs then, it clears the byte and answers
 * the handler. So RAX must have changed too. No result equals the number of a
 * call, but for success and the core call 0, which is not made here.
 */
static __always_inline bool nsgx_try_call(struct svsm_ca *calling_area, u64 *rax, u64 *rcx, u64 *rdx)
{
	u64 saved_msr = __rdmsr(MSR_AMD64_SEV_ES_GHCB);
	u64 a = *rax, c = *rcx;
	bool served;

	nsgx_write_ghcb_msr(GHCB_MSR_VMPL_REQ_LEVEL(0));
	WRITE_ONCE(calling_area->call_pending, 1);
	if (rdx)
		asm volatile("rep; vmmcall" : "+a" (a), "+c" (c), "+d" (*rdx) : : "r8", "r9", "memory");
	else
		asm volatile("rep; vmmcall" : "+a" (a), "+c" (c) : : "rdx", "r8", "r9", "memory");
	served = !xchg(&calling_area->call_pending, 0) && a != *rax;
	nsgx_write_ghcb_msr(saved_msr);

	if (served) {
		*rax = a;
		*rcx = c;
	}
	return served;
}

#endif
