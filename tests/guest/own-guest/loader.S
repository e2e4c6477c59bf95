/* SPDX-License-Identifier: MIT */
/* A UEFI boot loader that says where it came from, and powers off. RDX is the system table. */
#define CON_OUT			64
#define OUTPUT_STRING		8
#define RUNTIME_SERVICES	88
#define RESET_SYSTEM		104
#define RESET_SHUTDOWN		2

	.globl	start
start:	sub	$40, %rsp
	mov	%rdx, %rbx
	mov	CON_OUT(%rbx), %rcx
	lea	greeting(%rip), %rdx
	call	*OUTPUT_STRING(%rcx)

	mov	RUNTIME_SERVICES(%rbx), %rax
	mov	$RESET_SHUTDOWN, %ecx
	xor	%edx, %edx
	xor	%r8d, %r8d
	xor	%r9d, %r9d
	call	*RESET_SYSTEM(%rax)

	.balign	2
greeting:
	.string16 "booted from the disk\r\n"
