/* SPDX-License-Identifier: MIT */
/* The test enclave's operations, and C's view of the registers around an entry. */
#ifndef HARNESS_H
#define HARNESS_H

/* RDI selects one. Each leaves RDI as it is. */
#define DO_INVERT	0	/* Inverts RSI, RDX, R8 to R15 and YMM15. */
#define DO_LOAD		1	/* RSI = *RSI */
#define DO_UD2		2
#define DO_EXIT_TO	3	/* Leaves for the address in RSI, with the usual one in RDX. */
/*
 * Pushes RSI words, each RDX plus its index, as Intel's enclaves do: the new RSP
 * first goes to the SSA's field at R9. Then, unless R10 is 0, sets *R10 to 1 and
 * waits until it is 2. Leaves with the old RSP in R8.
 */
#define DO_OCALL	4
#define DO_RETURN	5	/* RSP = R8 */
#define DO_INT3		6	/* And then as DO_INVERT. */

#define STATE_GPRS	rdi, rsi, rdx, r8, r9, r10, r11, r12, r13, r14, r15
#define STATE_RSP	88
#define STATE_YMM15	96
#define STATE_SIZE	128

#ifndef __ASSEMBLER__
#include <asm/sgx.h>
#include <stddef.h>
#include <stdint.h>

struct state {
	uint64_t STATE_GPRS;
	uint64_t *rsp;			/* Only for a handler: the RSP at the exit. */
	uint64_t ymm15[4];
};

_Static_assert(offsetof(struct state, ymm15) == STATE_YMM15 && sizeof(struct state) == STATE_SIZE,
	       "see harness.S");

/* Calls @function with @state in the registers, and stores them back. Traps if RBX changes. */
int call_with(struct state *state, void *function, long leaf, struct sgx_enclave_run *run);

/* A user handler. It passes the registers to the exit_fn in user_data, which may change them. */
typedef int exit_fn(struct state *state, struct sgx_enclave_run *run);
extern const char handler[];

/* For DO_EXIT_TO: sets RSI to 0 and goes on at RDX. */
extern const char detour[];
#endif

#endif
