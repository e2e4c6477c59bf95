/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Part of layer 7: the application's vector registers during an entry.
 *
 * Linux puts a thread's XSAVE state away when it switches from the thread, and loads
 * it again only on the way to user mode (arch/x86/kernel/fpu/context.h). An entry
 * needs it sooner.
 *
 * Between nsgx_xstate_begin() and nsgx_xstate_end() the processor's vector
 * registers are the application's own, to read and to change. The caller holds
 * fpregs_lock(), or has interrupts disabled.
 */
#ifndef NSGX_XSTATE_H
#define NSGX_XSTATE_H

#include <linux/thread_info.h>
#include <linux/version.h>

#include <asm/fpu/api.h>

/* Later kernels export switch_fpu_return() to KVM alone. */
#define NSGX_LINUX_LOADS_XSTATE (LINUX_VERSION_CODE < KERNEL_VERSION(6, 19, 0))

void nsgx_xstate_load(void);
void nsgx_xstate_store(void);

static inline void nsgx_xstate_begin(void)
{
	if (!test_thread_flag(TIF_NEED_FPU_LOAD))
		return;
	if (NSGX_LINUX_LOADS_XSTATE)
		switch_fpu_return();
	else
		nsgx_xstate_load();
}

static inline void nsgx_xstate_end(void)
{
	if (!NSGX_LINUX_LOADS_XSTATE && test_thread_flag(TIF_NEED_FPU_LOAD))
		nsgx_xstate_store();
}

#endif
