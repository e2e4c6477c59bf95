/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Linux's interfaces that have changed since 6.12. xstate.h has one more. */
#ifndef NSGX_COMPAT_H
#define NSGX_COMPAT_H

#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 16, 0)
#include <asm/cpuid/api.h>
#else
#include <asm/processor.h>
#endif

#if !defined(CONFIG_HMM_MIRROR) || !defined(CONFIG_MEMCG)
#error "NestedSGX needs a kernel with CONFIG_HMM_MIRROR and CONFIG_MEMCG"
#endif

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 19, 0)
#define nsgx_get_unmapped_area(...)	mm_get_unmapped_area(__VA_ARGS__)
#else
#define nsgx_get_unmapped_area(...)	mm_get_unmapped_area(current->mm, __VA_ARGS__)
#endif

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 13, 0)
#define nsgx_hrtimer_setup		hrtimer_setup
#else
#define nsgx_hrtimer_setup(timer, callback, ...) \
	({ hrtimer_init(timer, __VA_ARGS__); (timer)->function = callback; })
#endif

/* The flags of shmem_file_setup() for a sparse file. */
#ifdef mk_vma_flags
#define NSGX_SHMEM_SPARSE		mk_vma_flags(VMA_NORESERVE_BIT)
#else
#define NSGX_SHMEM_SPARSE		VM_NORESERVE
#endif

#endif
