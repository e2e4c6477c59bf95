// SPDX-License-Identifier: MIT
/* Cases: what a debugger can do, and what the kernel log says of a crash. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "machine.h"

enum { DBGOPTIN = 1, INT3 = 0xcc, ENCLU_LENGTH = 3 };

static struct enclave *load_with(uint64_t attribute, size_t heap_pages)
{
	struct enclave *enclave = enclave_open(heap_pages);

	enclave->secs.attributes |= attribute;
	return enclave_build(enclave);
}

/* Reads or writes through /proc/self/mem, and returns an errno. */
static int debug(int write, const void *address, void *buffer, size_t size)
{
	int fd = open("/proc/self/mem", O_RDWR);
	ssize_t moved = write ? pwrite(fd, buffer, size, (off_t)address) :
				pread(fd, buffer, size, (off_t)address);
	int error = ERRNO_OF(moved);

	CHECK(error || moved == (ssize_t)size);
	CHECK(close(fd) == 0);
	return error;
}

static uint64_t peek(const void *address)
{
	uint64_t word;

	EQUAL(debug(0, address, &word, sizeof(word)), 0);
	return word;
}

static int poke(void *address, uint64_t word)
{
	return debug(1, address, &word, sizeof(word));
}

CASE(a_debugger_reads_and_writes_any_bytes_of_a_debug_enclave)
{
	struct enclave *enclave = load_with(ATTRIBUTE_DEBUG, 2);
	uint8_t *heap = page_of(enclave, HEAP_PAGE), *border = heap + PAGE;
	uint64_t words[2 * WORDS_PER_PAGE];
	char text[] = "across";

	run(enclave, OP_FILL, heap, 2);
	EQUAL(debug(0, heap, words, sizeof(words)), 0);
	for (size_t i = 0; i < 2 * WORDS_PER_PAGE; i++)
		EQUAL(words[i], heap + 8 * i);

	EQUAL(debug(1, border - 3, text, 6), 0);
	memcpy((char *)words + PAGE - 3, text, 6);
	EQUAL(run(enclave, OP_LOAD, border - 8, 0), words[WORDS_PER_PAGE - 1]);
	EQUAL(run(enclave, OP_LOAD, border, 0), words[WORDS_PER_PAGE]);
	EQUAL(peek(border - 5), run(enclave, OP_LOAD, border - 5, 0));

	EQUAL(poke(page_of(enclave, READ_ONLY_PAGE), 42), 0);
	EQUAL(run(enclave, OP_LOAD, page_of(enclave, READ_ONLY_PAGE), 0), 42);
	EQUAL(poke(page_of(enclave, ABSENT_PAGE), 42), EIO);
}

CASE(a_debugger_reads_a_tcs_and_writes_only_its_flags)
{
	struct tcs *tcs = page_of(load_with(ATTRIBUTE_DEBUG, 0), TCS_PAGE), copy;

	EQUAL(poke(&tcs->flags, DBGOPTIN), 0);
	EQUAL(poke(&tcs->entry_offset, PAGE), EIO);
	EQUAL(debug(0, tcs, &copy, sizeof(copy)), 0);
	EQUAL(copy.flags, DBGOPTIN);
	EQUAL(copy.ssa_offset, SSA_PAGE * PAGE);
	EQUAL(copy.entry_offset, CODE_PAGE * PAGE);
}

CASE(a_debugger_cannot_reach_a_production_enclave)
{
	struct enclave *enclave = enclave_load(0);
	struct tcs *tcs = page_of(enclave, TCS_PAGE);
	void *data = page_of(enclave, DATA_PAGE);
	uint64_t word = 0;

	run(enclave, OP_STORE, data, 42);
	EQUAL(debug(0, data, &word, sizeof(word)), EIO);
	EQUAL(word, 0);
	EQUAL(poke(data, 7), EIO);
	EQUAL(poke(&tcs->flags, DBGOPTIN), EIO);
	EQUAL(run(enclave, OP_LOAD, data, 0), 42);
}

CASE(a_debugger_reaches_evicted_pages)
{
	struct enclave *enclave = load_with(ATTRIBUTE_DEBUG, 0);

	run(enclave, OP_STORE, page_of(enclave, DATA_PAGE), 42);
	evict_everything();
	EQUAL(peek(page_of(enclave, DATA_PAGE)), 42);
}

/* Returns a traced child that has stopped, and will run code_steps and expect @result. */
static pid_t trace_steps(struct enclave *enclave, uint64_t result)
{
	struct request request = { .op = OP_JUMP, .address = CODE(enclave, code_steps) };
	struct call call = prepare(enclave, 0, &request);
	pid_t child = fork();
	int outcome;

	if (child == 0) {
		/* With the shadow tables filled, the traced call takes the fast path. */
		by_enclu(&call);
		call = prepare(enclave, 0, &request);
		CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0);
		by_enclu(&call);
		EQUAL(request.value, result);
		_exit(0);
	}
	CHECK(waitpid(child, &outcome, 0) == child && WIFSTOPPED(outcome));
	return child;
}

/* Expects a SIGTRAP with the right code for a step or for a breakpoint. Returns the child's RIP. */
static const char *advance(pid_t child, enum __ptrace_request how)
{
	struct user_regs_struct registers;
	siginfo_t info;
	int outcome;

	CHECK(ptrace(how, child, NULL, NULL) == 0);
	CHECK(waitpid(child, &outcome, 0) == child && WIFSTOPPED(outcome));
	CHECK(ptrace(PTRACE_GETSIGINFO, child, NULL, &info) == 0);
	EQUAL(info.si_signo, SIGTRAP);
	EQUAL(info.si_code, how == PTRACE_SINGLESTEP ? TRAP_TRACE : SI_KERNEL);
	CHECK(ptrace(PTRACE_GETREGS, child, NULL, &registers) == 0);
	return (const char *)registers.rip;
}

static void release(pid_t child)
{
	CHECK(ptrace(PTRACE_CONT, child, NULL, NULL) == 0);
	expect_clean_exit(child);
}

CASE(a_debugger_stops_at_a_breakpoint_and_steps_out_of_the_enclave)
{
	struct enclave *enclave = load_with(ATTRIBUTE_DEBUG, 0);
	struct saved_state *saved = saved_state_of(enclave, 0);
	struct tcs *tcs = page_of(enclave, TCS_PAGE);
	uint8_t *code = CODE(enclave, code_steps);
	pid_t child = trace_steps(enclave, 104);
	uint64_t original = peek(code);

	EQUAL(poke(&tcs->flags, DBGOPTIN), 0);
	CHECK(ptrace(PTRACE_POKETEXT, child, code, (original & ~0xffUL) | INT3) == 0);
	EQUAL(advance(child, PTRACE_CONT), enclu_aep);
	EQUAL(peek(&saved->rip), code + 1);
	EQUAL(poke(code, original), 0);
	EQUAL(poke(&saved->rip, (uintptr_t)code), 0);

	EQUAL(advance(child, PTRACE_SINGLESTEP), enclu_aep);
	EQUAL(peek(&saved->rax), 1);
	EQUAL(advance(child, PTRACE_SINGLESTEP), enclu_aep);
	EQUAL(peek(&saved->rax), 3);
	EQUAL(poke(&saved->rax, 100), 0);
	/* An addition, a jump and three moves remain before EEXIT. */
	for (int i = 0; i < 5; i++)
		EQUAL(advance(child, PTRACE_SINGLESTEP), enclu_aep);
	EQUAL(advance(child, PTRACE_SINGLESTEP), enclu_aep + ENCLU_LENGTH);
	release(child);
}

CASE(without_opting_in_a_whole_call_is_one_step)
{
	pid_t child = trace_steps(enclave_load(0), 7);
	long original = ptrace(PTRACE_PEEKTEXT, child, enclu_aep, NULL);

	CHECK(ptrace(PTRACE_POKETEXT, child, enclu_aep, (original & ~0xffL) | INT3) == 0);
	EQUAL(advance(child, PTRACE_CONT), enclu_aep + 1);
	CHECK(ptrace(PTRACE_POKETEXT, child, enclu_aep, original) == 0);
	CHECK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rip), enclu_aep) == 0);
	EQUAL(advance(child, PTRACE_SINGLESTEP), enclu_aep + ENCLU_LENGTH);
	release(child);
}

static void crash(struct enclave *enclave, int op, void *address, void *value, int vector)
{
	struct request request = { .op = op, .address = address, .value = (uintptr_t)value };

	run_to_exception(enclave, &request, vector);
	enclave_unload(enclave);
}

CASE(the_log_gives_the_cause_and_address_of_a_crash)
{
	struct enclave *enclave = load_with(ATTRIBUTE_DEBUG, 0);
	uint8_t *code = CODE(enclave, code_cpuid);
	char expected[128];

	sprintf(expected, "such as CPUID or SYSCALL), with RIP at base+%#tx and", code - enclave->base);
	crash(enclave, OP_JUMP, code, NULL, VECTOR_UD);
	CHECK(kernel_logged(expected));

	/* Of a production enclave the kernel knows no more than this. */
	crash(enclave_load(0), OP_STORE, (void *)(PAGE + 8), NULL, VECTOR_PF);
	CHECK(kernel_logged("did not recover from #PF writing the page at 0x1000\n"));
	CHECK(!kernel_logged("stack overflow"));
}

CASE(the_log_says_nothing_of_exceptions_that_were_handled)
{
	struct enclave *enclave = load_with(ATTRIBUTE_DEBUG, 0);
	struct request request = { .op = OP_JUMP, .address = CODE(enclave, code_cpuid) };
	struct call call = run_to_exception(enclave, &request, VECTOR_UD);

	run(enclave, OP_STORE, &saved_state_of(enclave, 0)->rip, (uintptr_t)request.address + 2);
	resume(&call);
	enclave_unload(enclave);
	CHECK(!kernel_logged("did not recover"));
}

/* Leaves out the page below the heap's only one, as a loader leaves out a guard page. */
static struct enclave *load_with_guard(uint64_t attribute)
{
	struct sgx_enclave_modify_types trim = { (HEAP_PAGE - 1) * PAGE, PAGE, 4, 0, 0 };
	struct sgx_enclave_remove_pages remove = { trim.offset, PAGE, 0 };
	struct enclave *enclave = load_with(attribute, 1);

	EQUAL(IOCTL(enclave, MODIFY_TYPES, &trim), 0);
	EQUAL(run_leaf(enclave, EACCEPT, enclave->base + trim.offset,
		       SECINFO_TRIM | SECINFO_MODIFIED, NULL), 0);
	EQUAL(IOCTL(enclave, REMOVE_PAGES, &remove), 0);
	return enclave;
}

CASE(the_log_calls_a_fault_on_a_guard_page_a_stack_overflow)
{
	struct enclave *enclave;

	for (int i = 0; i < 2; i++) {
		enclave = load_with_guard(i ? ATTRIBUTE_DEBUG : 0);
		crash(enclave, OP_JUMP, CODE(enclave, code_recurse), page_of(enclave, HEAP_PAGE + 1),
		      VECTOR_PF);
		CHECK(kernel_logged("a stack overflow is likely: raise --stack-size"));
	}

	/* Here RSP shows that the access was not one to the stack. */
	enclave = load_with_guard(ATTRIBUTE_DEBUG);
	crash(enclave, OP_STORE, page_of(enclave, HEAP_PAGE - 1), NULL, VECTOR_PF);
	CHECK(kernel_logged("did not recover from #PF writing the page at base+0xf000"));
	CHECK(!kernel_logged("stack overflow"));
}
