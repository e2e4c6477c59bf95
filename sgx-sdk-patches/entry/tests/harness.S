/* SPDX-License-Identifier: MIT */
#include "harness.h"

.macro store base
	.set	offset, 0
	.irp	r, STATE_GPRS
	mov	%\r, offset(\base)
	.set	offset, offset + 8
	.endr
	vmovdqu	%ymm15, STATE_YMM15(\base)
.endm

.macro load base
	.set	offset, 0
	.irp	r, STATE_GPRS
	mov	offset(\base), %\r
	.set	offset, offset + 8
	.endr
	vmovdqu	STATE_YMM15(\base), %ymm15
.endm

	.text
	.globl	call_with, handler, detour
call_with:
	.irp	r, rbx, r12, r13, r14, r15
	push	%\r
	.endr
	mov	%rdi, %rbx
	push	%rbx
	push	%rcx
	mov	%rsi, %rax
	mov	%rdx, %rcx
	load	%rbx
	call	*%rax
	cmp	8(%rsp), %rbx
	jne	broken
	store	%rbx
	add	$16, %rsp
	.irp	r, r15, r14, r13, r12, rbx
	pop	%\r
	.endr
	ret

handler:
	sub	$STATE_SIZE + 8, %rsp
	test	$15, %rsp
	jnz	broken
	store	%rsp
	mov	%rcx, STATE_RSP(%rsp)
	mov	%rsp, %rdi
	mov	STATE_SIZE + 16(%rsp), %rsi
	call	*32(%rsi)			/* user_data */
	load	%rsp
	add	$STATE_SIZE + 8, %rsp
	ret

detour:	xor	%esi, %esi
	jmp	*%rdx

broken:	ud2

	.section .note.GNU-stack, "", @progbits
