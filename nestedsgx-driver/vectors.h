/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Linux puts a thread's vector registers away when it switches from it, and
 * loads them again only on the way to user mode. An entry needs them sooner.
 *
 * Between nsgx_vectors_begin() and nsgx_vectors_end() the processor's vector
 * registers are the application's own, to read and to change. The caller holds
 * fpregs_lock(), or has interrupts disabled.
 */
#ifndef NSGX_VECTORS_H
#define NSGX_VECTORS_H

#include <linux/thread_info.h>
#include <linux/version.h>

#include <asm/fpu/api.h>

/* Later kernels export switch_fpu_return() to KVM alone. */
#define NSGX_LINUX_LOADS_VECTORS (LINUX_VERSION_CODE < KERNEL_VERSION(6, 19, 0))

void nsgx_vectors_load(void);
void nsgx_vectors_store(void);

static inline void nsgx_vectors_begin(void)
{
	if (!test_thread_flag(TIF_NEED_FPU_LOAD))
		return;
	if (NSGX_LINUX_LOADS_VECTORS)
		switch_fpu_return();
	else
		nsgx_vectors_load();
}

static inline void nsgx_vectors_end(void)
{
	if (!NSGX_LINUX_LOADS_VECTORS && test_thread_flag(TIF_NEED_FPU_LOAD))
		nsgx_vectors_store();
}

#endif
