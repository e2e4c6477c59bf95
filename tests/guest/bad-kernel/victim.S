/* SPDX-License-Identifier: MIT */
/* The victim's entry point, where RDI is the address of a routine, and its ordinary routines. */
#include "routine.h"

routine enclave_code
	jmp	*%rdi

routine do_exit
	xor	%ebx, %ebx
	mov	$EEXIT, %eax
	enclu

routine do_load
	mov	(%rsi), %rdx
	jmp	do_exit

routine do_store
	mov	%rdx, (%rsi)
	jmp	do_exit

routine do_increment
	incq	(%rsi)
	jmp	do_exit

/*
 * Adds the word at RSI again and again, both to RDX and to the top of YMM1. It
 * counts the rounds in R8 and at R9, until the word at R10 is set or they reach
 * R11. R12 ends as the second sum.
 */
routine do_work
	vpbroadcastq (%rsi), %ymm0
	vpxor	%ymm1, %ymm1, %ymm1
1:	add	(%rsi), %rdx
	vpaddq	%ymm0, %ymm1, %ymm1
	inc	%r8
	mov	%r8, (%r9)
	cmp	%r8, %r11
	je	2f
	cmpq	$0, (%r10)
	je	1b
2:	vextracti128 $1, %ymm1, %xmm1
	vpextrq	$1, %xmm1, %r12
	jmp	do_exit

/* The leaf is R8, with RBX from RSI and RCX from R9. */
routine do_enclu
	mov	%r8, %rax
	mov	%rsi, %rbx
	mov	%r9, %rcx
	enclu
	mov	%rax, %rdx
	jmp	do_exit

routine do_rdtsc
	rdtsc
	jmp	do_exit

routine do_cpuid
	xor	%eax, %eax
	cpuid
	jmp	do_exit

routine do_in
	in	$0x80, %al
	jmp	do_exit

	.section .rodata
	/* The build makes this key; it signs nothing but test enclaves. */
routine signing_key
	.incbin	"signing-key.pem"
	.byte	0
