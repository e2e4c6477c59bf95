/* SPDX-License-Identifier: MIT */
/* The enclave's data page, and the ways to run a piece of code.S. */
#ifndef PIECES_H
#define PIECES_H

#include "request.h"

#define EREPORT	0
#define EGETKEY	1

#define DATA_TARGET_INFO	0
#define DATA_REPORT_DATA	512
#define DATA_REPORT		1024
#define DATA_KEY_REQUEST	1536
#define DATA_KEY		2048
#define DATA_SAVED		2304

#ifndef __ASSEMBLER__
#include <sys/ioctl.h>

#include "case.h"
#include "enclave.h"

struct piece {
	void *tcs;
	const void *code;
	uint64_t rsi, rdx, r8;
};

#define PIECE(enclave, name, ...) \
	((struct piece){ page_of(enclave, TCS_PAGE), .code = CODE(enclave, name), __VA_ARGS__ })

/* Both return the enclave's RSI. */
typedef uint64_t run_fn(const struct piece *piece);

static inline uint64_t run_by_enclu(const struct piece *piece)
{
	uint64_t leaf = EENTER, rsi = piece->rsi, rdx = piece->rdx;
	const void *tcs = piece->tcs, *code = piece->code;
	register uint64_t r8 asm("r8") = piece->r8;

	asm volatile("lea 1f(%%rip), %%rcx; 1: enclu"
		     : "+a" (leaf), "+b" (tcs), "+D" (code), "+S" (rsi), "+d" (rdx), "+r" (r8)
		     :
		     : "rcx", "r11", "r12", "r13", "r14", "r15", "memory", "cc");
	return rsi;
}

/* Returns how the entry ended. */
static inline uint32_t enter_by_ioctl(struct nestedsgx_ioc_enter *enter)
{
	do
		CHECK(ioctl(control_device(), NESTEDSGX_IOC_ENTER, enter) == 0);
	while (enter->outcome.exit == NESTEDSGX_EXIT_INTERRUPT);
	return enter->outcome.exit;
}

static inline uint64_t run_by_ioctl(const struct piece *piece)
{
	static __thread struct nestedsgx_ioc_enter enter;

	enter.registers.rax = EENTER;
	enter.registers.rbx = (uintptr_t)piece->tcs;
	enter.registers.rdi = (uintptr_t)piece->code;
	enter.registers.rsi = piece->rsi;
	enter.registers.rdx = piece->rdx;
	enter.registers.r8 = piece->r8;
	EQUAL(enter_by_ioctl(&enter), NESTEDSGX_EXIT_EEXIT);
	return enter.registers.rsi;
}
#endif

#endif
