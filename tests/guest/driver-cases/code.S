/* SPDX-License-Identifier: MIT */
/*
 * The test enclave: one page of code, with no stack. RDI points at a struct
 * request. Only RAX, RBX and RCX serve as scratch registers.
 */
#include "request.h"

.macro on op, label
	cmpq	$\op, REQUEST_OP(%rdi)
	je	\label
.endm

	.section .rodata
	.balign	4096
	.globl	enclave_code
enclave_code:
	mov	%rcx, REQUEST_EXIT(%rdi)
	mov	REQUEST_ADDRESS(%rdi), %rbx
	mov	REQUEST_VALUE(%rdi), %rcx
	xor	%eax, %eax
	on	OP_LOAD, load
	on	OP_STORE, store
	on	OP_INCREMENT, increment
	on	OP_SWEEP, sweep
	on	OP_SUM, sum
	on	OP_SPIN, spin
	on	OP_INVERT, invert
	on	OP_JUMP, jump
	on	OP_DIVIDE, divide
	on	OP_INT3, breakpoint
	on	OP_HLT, halt
	ud2

load:	mov	(%rbx), %rax
	jmp	answer

store:	mov	%rcx, (%rbx)
	jmp	exit

increment:
	lock incq (%rbx)
	jmp	exit

sweep:	incq	(%rbx)
	add	$4096, %rbx
	loop	sweep
	jmp	exit

sum:	add	(%rbx), %rax
	add	$4096, %rbx
	loop	sum
	jmp	answer

spin:	incq	(%rbx)
	cmpq	$0, REQUEST_RELEASE(%rdi)
	je	spin
invert:
	.irp	r, rdx, rsi, r8, r9, r10, r11, r12, r13, r14, r15
	not	%\r
	.endr
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	vxorps	ones(%rip), %ymm\n, %ymm\n
	.endr
	jmp	exit

jump:	jmp	*%rbx

divide:	div	%rax

breakpoint:
	int3

halt:	hlt

answer:	mov	%rax, REQUEST_VALUE(%rdi)
exit:	mov	REQUEST_EXIT(%rdi), %rbx
	mov	$EEXIT, %eax
	enclu

ones:	.fill	32, 1, 0xff
	.org	enclave_code + 4096

	/* The build makes this key; it signs nothing but this enclave. */
	.globl	signing_key
signing_key:
	.incbin	"signing-key.pem"
	.byte	0

	.section .note.GNU-stack, "", @progbits
