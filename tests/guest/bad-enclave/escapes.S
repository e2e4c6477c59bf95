/* SPDX-License-Identifier: MIT */
/* Routines that try what no enclave may. */
#include "routine.h"

routine do_jump
	jmp	*%rsi

routine do_exit_to
	mov	%rsi, %rbx
	mov	$EEXIT, %eax
	enclu

/* Takes a trap on the stack at RSI, with FS and GS based there too. */
routine do_trap_with_pointers
	mov	%rsi, %rsp
	wrfsbase %rsi
	wrgsbase %rsi
	ud2

routine do_trap_without_a_stack
	mov	%rsi, %rsp
	push	%rax

/* Sets RFLAGS to RDX, with a stack at RSI, and has the monitor write a report there. */
routine do_report_with_flags
	mov	%rsi, %rsp
	push	%rdx
	popfq
	mov	%rsi, %rbx
	mov	%rsi, %rcx
	mov	%rsi, %rdx
	mov	$0, %eax
	enclu
	pushfq
	pop	%rdx
	jmp	do_exit

/* MOV SS holds a single step back for one instruction, which here enters the monitor. */
routine do_step_into_the_monitor
	mov	%rsi, %rsp
	mov	%ss, %edx
	mov	$EEXIT, %eax
	xor	%ebx, %ebx
	push	$0x100
	popfq
	mov	%edx, %ss
	enclu

routine do_far_return
	mov	%rsi, %rsp
	push	%rdx
	lea	do_exit(%rip), %rax
	push	%rax
	lretq

routine do_vmgexit
	rep; vmmcall
	jmp	do_exit

/* Each is one instruction, with its name and the exception that it must raise. */
.macro forbidden vector, instruction:vararg
1:	\instruction
	jmp	do_exit
	.pushsection .rodata
2:	.asciz	"\instruction"
	.section forbidden, "aw"
	.balign	8
	.quad	1b, 2b, \vector
	.popsection
.endm

#define UD 6
#define GP 13

	forbidden GP, hlt
routine do_cli
	forbidden GP, cli
	forbidden GP, mov %rax, %cr3
	forbidden GP, mov %cr3, %rdx
	forbidden GP, mov %rax, %dr7
	forbidden GP, rdmsr
	forbidden GP, wrmsr
	forbidden GP, xsetbv
	forbidden GP, swapgs
	forbidden GP, lidt (%rsi)
	forbidden GP, sidt (%rsi)
	forbidden GP, invlpg (%rsi)
	forbidden GP, .byte 0xf2, 0x0f, 0x01, 0xff	/* PVALIDATE */
	forbidden GP, .byte 0xf3, 0x0f, 0x01, 0xfe	/* RMPADJUST */
	forbidden GP, .byte 0x0f, 0x01, 0xfe		/* INVLPGB */
	forbidden UD, stac
	forbidden UD, syscall
	forbidden UD, sysenter
	forbidden UD, vmmcall
	forbidden UD, cpuid
	forbidden UD, encls
	forbidden UD, out %al, $0x80
	forbidden UD, int3
	forbidden UD, int $14
	forbidden UD, int $28
	forbidden UD, int $29
	forbidden UD, int $0x80
