/* SPDX-License-Identifier: MIT */
/*
 * The victim's one page of code. RDI is the address of a routine, whose
 * arguments are RSI and RDX and whose result is RDX. There is no stack.
 */
#include "request.h"

.macro routine name
	.globl	\name
\name:
.endm

	.section .rodata
	.balign	4096
routine enclave_code
	jmp	*%rdi

done:	xor	%ebx, %ebx
	mov	$EEXIT, %eax
	enclu

routine do_load
	mov	(%rsi), %rdx
	jmp	done

routine do_store
	mov	%rdx, (%rsi)
	jmp	done

routine do_increment
	incq	(%rsi)
	jmp	done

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
	jmp	done

/* The leaf is R8, with RBX from RSI and RCX from R9. */
routine do_enclu
	mov	%r8, %rax
	mov	%rsi, %rbx
	mov	%r9, %rcx
	enclu
	mov	%rax, %rdx
	jmp	done

routine do_rdtsc
	rdtsc
	jmp	done

routine do_cpuid
	xor	%eax, %eax
	cpuid
	jmp	done

routine do_in
	in	$0x80, %al
	jmp	done

	.org	enclave_code + 4096

	/* The build makes this key; it signs nothing but test enclaves. */
routine signing_key
	.incbin	"signing-key.pem"
	.byte	0

	.section .note.GNU-stack, "", @progbits
