/* SPDX-License-Identifier: MIT */
/*
 * For assembly files. The linker gathers their routines into the victim's one
 * page of code. RSI and RDX are the arguments, and RDX is the result. There is
 * no stack, and a routine ends with a jump to do_exit.
 */
#include "request.h"

.macro routine name
	.globl	\name
\name:
.endm

	.section .note.GNU-stack, "", @progbits
	.section victim_code, "a"
