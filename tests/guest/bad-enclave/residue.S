/* SPDX-License-Identifier: MIT */
/* Routines that leave state behind, and that look for it. */
#include "routine.h"

/*
 * Puts the word at RSI in every register that can hold it or part of it, and
 * jumps to RDX.
 */
routine do_fill
	mov	%rdx, %rsp
	.rept	8
	fildq	(%rsi)
	.endr
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	vpbroadcastq (%rsi), %ymm\n
	.endr
	/* Rounding towards zero. */
	movl	$0x7f80, 8(%rsi)
	ldmxcsr	8(%rsi)
	mov	%ss, %eax
	.irp	segment, ds, es, fs, gs
	mov	%eax, %\segment
	.endr
	mov	(%rsi), %rax
	shr	$17, %rax
	wrfsbase %rax
	wrgsbase %rax
	.irp	r, rax, rbx, rcx, rdx, rbp, rdi, r8, r9, r10, r11, r12, r13, r14, r15, rsi
	mov	(%rsi), %\r
	.endr
	jmp	*%rsp

/*
 * Has the monitor compute a report and a key, and touches no vector register.
 * The operands are in the page after next, which is SCRATCH.
 */
routine do_cryptography
	lea	do_exit(%rip), %rbx
	and	$-4096, %rbx
	add	$2 * 4096 + 3072, %rbx
	mov	%rbx, %rcx
	lea	512(%rbx), %rdx
	mov	$0, %eax			/* EREPORT */
	enclu
	movw	$3, (%rbx)			/* REPORT_KEY */
	mov	%rdx, %rcx
	mov	$1, %eax			/* EGETKEY */
	enclu
	mov	%rax, %rdx
	jmp	do_exit

routine do_trap
	ud2

routine do_spin
	jmp	do_spin

/* Writes an XSAVE area at RSI. Returns the data selectors in RDX, and the bases in R8 and R9. */
routine do_look
	mov	$-1, %eax
	mov	$-1, %edx
	xsave64	(%rsi)
	xor	%edx, %edx
	.irp	segment, ds, es, fs, gs
	mov	%\segment, %eax
	or	%eax, %edx
	.endr
	rdfsbase %r8
	rdgsbase %r9
	jmp	do_exit

/* Fills the page at RSI with RDX. */
routine do_fill_page
	mov	%rsi, %rdi
	mov	%rdx, %rax
	mov	$512, %ecx
	rep stosq
	jmp	do_exit

/* Returns the OR of all words of the page at RSI. */
routine do_scan_page
	xor	%edx, %edx
	mov	$512, %ecx
1:	or	-8(%rsi, %rcx, 8), %rdx
	loop	1b
	jmp	do_exit
