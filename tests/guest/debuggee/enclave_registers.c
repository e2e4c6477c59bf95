// SPDX-License-Identifier: MIT
/*
 * Preloaded into gdb. On SGX a thread that stops inside an enclave shows only the
 * state after an AEX, and its real registers are in the SSA frame. So every SGX
 * debugger redirects ptrace there; this one knows the test enclave's layout.
 */
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "enclave.h"

#define ENCLU_OPCODE 0xd7010f

#define FOR_EACH_REGISTER(action)                                                  \
	action(rax, rax) action(rcx, rcx) action(rdx, rdx) action(rbx, rbx)        \
	action(rsp, rsp) action(rbp, rbp) action(rsi, rsi) action(rdi, rdi)        \
	action(r8, r8) action(r9, r9) action(r10, r10) action(r11, r11)            \
	action(r12, r12) action(r13, r13) action(r14, r14) action(r15, r15)        \
	action(rip, rip) action(eflags, rflags)

static long real_ptrace(enum __ptrace_request request, pid_t pid, void *address, void *data)
{
	long (*next)(enum __ptrace_request, ...) = dlsym(RTLD_NEXT, "ptrace");

	return next(request, pid, address, data);
}

static long peek(pid_t pid, void *address)
{
	return real_ptrace(PTRACE_PEEKDATA, pid, address, NULL);
}

/* The first SSA frame of the first TCS, if the thread has stopped inside a debug enclave. */
static struct saved_state *saved_state(pid_t pid)
{
	struct user_regs_struct outside;
	struct tcs *tcs;

	if (real_ptrace(PTRACE_GETREGS, pid, NULL, &outside) || outside.rax != ERESUME ||
	    (peek(pid, (void *)outside.rip) & 0xffffff) != ENCLU_OPCODE)
		return NULL;
	tcs = (struct tcs *)outside.rbx;
	if ((uint32_t)peek(pid, &tcs->current_ssa) != 1)
		return NULL;
	return (struct saved_state *)((char *)tcs + (SSA_PAGE + 1 - TCS_PAGE) * PAGE) - 1;
}

long ptrace(enum __ptrace_request request, ...)
{
	struct user_regs_struct *registers;
	struct saved_state *saved = NULL;
	va_list arguments;
	long result = 0;
	void *address;
	pid_t pid;

	va_start(arguments, request);
	pid = va_arg(arguments, pid_t);
	address = va_arg(arguments, void *);
	registers = va_arg(arguments, void *);
	va_end(arguments);

	if (request == PTRACE_GETREGS || request == PTRACE_SETREGS)
		saved = saved_state(pid);
	if (saved && request == PTRACE_SETREGS) {
#define STORE(name, field) \
	result |= real_ptrace(PTRACE_POKEDATA, pid, &saved->field, (void *)registers->name);
		FOR_EACH_REGISTER(STORE)
		return result;
	}
	result = real_ptrace(request, pid, address, registers);
	if (saved) {
#define LOAD(name, field) registers->name = peek(pid, &saved->field);
		FOR_EACH_REGISTER(LOAD)
	}
	return result;
}
