/* SPDX-License-Identifier: MIT */
/* The ways into an enclave. An AEX clears every register but RSP and RBP. */
#include <asm/unistd.h>

#include "request.h"

/* The frame, from RBP. */
#define SAVED		-40
#define FIRST_ARGUMENT	-48

.macro function name
	.globl	\name
\name:	push	%rbp
	mov	%rsp, %rbp
	.irp	r, rbx, r12, r13, r14, r15, rdi
	push	%\r
	.endr
	lea	-FRAME_SIZE(%rbp), %rsp
.endm

.macro load_ymm call
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	vmovdqu	CALL_YMM + 32 * \n(\call), %ymm\n
	.endr
.endm

	.text

/* void by_enclu(struct call *call) */
function by_enclu
	load_ymm %rdi
	.set	at, CALL_GPR
	.irp	r, rdx, rsi, r8, r9, r10, r11, r12, r13, r14, r15
	mov	at(%rdi), %\r
	.set	at, at + 8
	.endr
	mov	CALL_LEAF(%rdi), %rax
	mov	CALL_TCS(%rdi), %rbx
	mov	CALL_REQUEST(%rdi), %rdi
	lea	enclu_aep(%rip), %rcx
	.globl	enclu_aep
enclu_aep:
	enclu
	mov	FIRST_ARGUMENT(%rbp), %rdi
	mov	%rax, CALL_LEAF(%rdi)
	.set	at, CALL_GPR
	.irp	r, rdx, rsi, r8, r9, r10, r11, r12, r13, r14, r15
	mov	%\r, at(%rdi)
	.set	at, at + 8
	.endr
	jmp	store_ymm

/* long ioctl_with_ymm(struct call *call, unsigned long command, void *argument, int fd) */
function ioctl_with_ymm
	load_ymm %rdi
	mov	%ecx, %edi
	mov	$__NR_ioctl, %eax
	syscall
	mov	FIRST_ARGUMENT(%rbp), %rdi
store_ymm:
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	vmovdqu	%ymm\n, CALL_YMM + 32 * \n(%rdi)
	.endr
return:
	lea	SAVED(%rbp), %rsp
	.irp	r, r15, r14, r13, r12, rbx, rbp
	pop	%\r
	.endr
	ret

/* int call_vdso(struct request *, void *vdso_function, struct sgx_enclave_run *, int leaf) */
function call_vdso
	mov	%rdx, (%rsp)
	call	*%rsi
	jmp	return

	.section .note.GNU-stack, "", @progbits
