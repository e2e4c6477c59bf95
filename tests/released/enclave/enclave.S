/* SPDX-License-Identifier: MIT */
/*
 * The four pages of the smallest enclave that shows a seal key and makes a report.
 *
 * RDI points to 2 KiB of the application's memory, laid out like the data page. The enclave copies
 * them in, runs EREPORT and EGETKEY, copies them back and leaves with EGETKEY's result in RDX.
 */
	.set TARGET_INFO, 0
	.set KEY_REQUEST, 512
	.set REPORT_DATA, 1024
	.set KEY, 1088
	.set REPORT, 1536
	.set EXCHANGED, 2048

code:
	mov %rcx, %r8
	mov %rdi, %r9
	mov %rdi, %rsi
	lea data(%rip), %rdi
	mov $EXCHANGED, %ecx
	rep movsb

	lea data + TARGET_INFO(%rip), %rbx
	lea data + REPORT_DATA(%rip), %rcx
	lea data + REPORT(%rip), %rdx
	mov $0, %eax			/* EREPORT */
	enclu
	lea data + KEY_REQUEST(%rip), %rbx
	lea data + KEY(%rip), %rcx
	mov $1, %eax			/* EGETKEY */
	enclu
	mov %rax, %rdx

	lea data(%rip), %rsi
	mov %r9, %rdi
	mov $EXCHANGED, %ecx
	rep movsb
	mov %r8, %rbx
	mov $4, %eax			/* EEXIT */
	enclu

	.org 0x1000
data:

	.org 0x2000
tcs:
	.quad 0, 0
	.quad ssa - code		/* OSSA */
	.long 0, 1			/* CSSA, NSSA */
	.quad 0				/* OENTRY */
	.quad 0, 0, 0
	.long 0xfff, 0xfff		/* FSLIMIT, GSLIMIT */

	.org 0x3000
ssa:
	.org 0x4000
