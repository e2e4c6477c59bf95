// SPDX-License-Identifier: MIT
/* Cases: entering, leaving and being interrupted. */
#include <linux/userfaultfd.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "case.h"
#include "enclave.h"

#define CALLS 200

static void invert_registers(enter_fn *enter)
{
	struct request request = { .op = OP_INVERT };
	struct call call = prepare(enclave_load(0), 0, &request);

	enter(&call);
	expect_inverted(&call);
}

CASE(registers_pass_through_enclu)
{
	invert_registers(by_enclu);
}

CASE(registers_pass_through_ioctl)
{
	invert_registers(by_ioctl);
}

/* No two fields are alike, and no exception is pending. */
static struct _libc_fpstate x87_pattern(unsigned int seed)
{
	struct _libc_fpstate state = {
		.cwd = 0x037f | seed << 10,
		.swd = 0x0100 | seed << 11,
		.ftw = 0x5a ^ seed,
		.mxcsr = 0x1f80 | seed << 13,
	};

	for (int i = 0; i < 8; i++) {
		for (int word = 0; word < 4; word++)
			state._st[i].significand[word] = 0x8000 | seed << 8 | i << 4 | word;
		state._st[i].exponent = 0x4000 | seed << 8 | i;
	}
	return state;
}

static void expect_x87(const struct _libc_fpstate *found, unsigned int seed)
{
	struct _libc_fpstate wanted = x87_pattern(seed);

	EQUAL(found->cwd, wanted.cwd);
	EQUAL(found->swd, wanted.swd);
	EQUAL(found->ftw, wanted.ftw);
	EQUAL(found->mxcsr, wanted.mxcsr);
	for (int i = 0; i < 8; i++)
		EQUAL(memcmp(&found->_st[i], &wanted._st[i], 10), 0);
}

CASE(x87_state_passes_in_and_out)
{
	_Alignas(16) struct _libc_fpstate given = x87_pattern(1), returned;
	_Alignas(16) struct _libc_fpstate inside[2] = { [1] = x87_pattern(2) };
	struct enclave *enclave = enclave_load(0);
	struct request request = { .op = OP_JUMP, .address = CODE(enclave, code_swap_x87) };
	struct call call = prepare(enclave, 0, &request);

	/* The second call meets no miss, so its state takes no way through an SSA frame. */
	for (int round = 0; round < 2; round++) {
		request.value = (uintptr_t)inside;
		call.leaf = EENTER;
		__builtin_ia32_fxrstor64(&given);
		by_enclu(&call);
		__builtin_ia32_fxsave64(&returned);
		expect_x87(&inside[0], 1);
		expect_x87(&returned, 2);
	}
}

/* Two threads share a processor, so each finds the other's state there after a tick. */
CASE(registers_survive_ticks)
{
	static volatile uint64_t counters[2];
	struct enclave *enclave = enclave_load(0);
	struct spinner *first = spinner_start(enclave, 0, by_enclu, 0, &counters[0]);
	struct spinner *second = spinner_start(enclave, 1, by_ioctl, 0, &counters[1]);
	uint64_t ticks = status().monitor.tick_exits;

	for (int i = 0; i < 10; i++)
		await_change(&counters[i % 2]);
	COMPARE(status().monitor.tick_exits, >, ticks);
	spinner_finish(first);
	spinner_finish(second);
	expect_inverted(&first->call);
	expect_inverted(&second->call);
}

/* The call ends where it began, on a processor that may have kept the thread's earlier state. */
CASE(registers_survive_moves_between_processors)
{
	static volatile uint64_t counter;
	struct spinner *spinner = spinner_start(enclave_load(0), 0, by_ioctl, 1, &counter);

	pin_to_cpu(0);
	for (int move = 0; move < 6; move++) {
		cpu_set_t cpus;

		CPU_ZERO(&cpus);
		CPU_SET(move % 2, &cpus);
		EQUAL(pthread_setaffinity_np(spinner->thread, sizeof(cpus), &cpus), 0);
		await_change(&counter);
	}
	spinner_finish(spinner);
	expect_inverted(&spinner->call);
}

CASE(a_call_by_ioctl_takes_one_round_trip_and_no_trap)
{
	struct enclave *enclave = enclave_load(0);
	struct request request = { .op = OP_INCREMENT, .address = page_of(enclave, DATA_PAGE) };
	struct nestedsgx_ioc_status before = { 0 }, after;
	uint64_t others;

	for (int i = 0; i <= CALLS; i++) {
		struct call call = prepare(enclave, 0, &request);

		by_ioctl(&call);
		EQUAL(call.leaf, EEXIT);
		/* The first call fills the shadow tables. */
		if (i == 0)
			before = status();
	}
	after = status();
	EQUAL(after.driver.trap_entries, before.driver.trap_entries);
	COMPARE(after.driver.ioctl_entries - before.driver.ioctl_entries, >=, CALLS);
	/* Besides: one status(), the ERESUME after each tick, and any page that Linux moved. */
	others = 1 + after.monitor.tick_exits - before.monitor.tick_exits +
		 3 * (after.driver.invalidations - before.driver.invalidations);
	COMPARE(after.driver.monitor_calls - before.driver.monitor_calls, <=, CALLS + others);
	EQUAL(run(enclave, OP_LOAD, request.address, 0), CALLS + 1);
}

CASE(entry_ioctl_errors)
{
	struct nestedsgx_ioc_enter bad[] = {
		{ .registers.rax = EEXIT },
		{ .registers.rax = EENTER, .flags = 1 },
		{ .registers.rax = EENTER, .reserved[7] = 1 },
	};

	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
		EQUAL(ERRNO_OF(ioctl(control_device(), NESTEDSGX_IOC_ENTER, &bad[i])), EINVAL);
	EQUAL(ERRNO_OF(ioctl(control_device(), NESTEDSGX_IOC_ENTER, NULL)), EFAULT);
	EQUAL(ERRNO_OF(ioctl(control_device(), NESTEDSGX_IOC_STATUS, NULL)), EFAULT);
	EQUAL(ERRNO_OF(ioctl(control_device(), SGX_IOC_ENCLAVE_CREATE, NULL)), ENOTTY);

	/* Only the request's last word is missing. */
	char *pages = mmap(NULL, 2 * 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	EQUAL(mprotect(pages + 4096, 4096, PROT_NONE), 0);
	EQUAL(ERRNO_OF(ioctl(control_device(), NESTEDSGX_IOC_ENTER, pages + 4096 - sizeof(*bad) + 8)), EFAULT);
}

static volatile uint64_t signals_handled;

static void count_signal(int signal)
{
	(void)signal;
	signals_handled++;
}

CASE(a_call_by_ioctl_goes_on_after_signals)
{
	static volatile uint64_t counter;
	struct spinner *spinner = spinner_start(enclave_load(0), 0, by_ioctl, 0, &counter);

	signal(SIGUSR1, count_signal);
	for (uint64_t sent = 1; sent <= 10; sent++) {
		EQUAL(pthread_kill(spinner->thread, SIGUSR1), 0);
		while (signals_handled < sent)
			nap();
		await_change(&counter);
	}
	spinner_finish(spinner);
	expect_inverted(&spinner->call);
}

/* Linux's own task work can interrupt any call. */
static void *enter_from(void *argument)
{
	struct nestedsgx_ioc_enter *enter = argument;
	long err;

	do
		err = ERRNO_OF(ioctl(control_device(), NESTEDSGX_IOC_ENTER, enter));
	while (!err && enter->outcome.exit == NESTEDSGX_EXIT_INTERRUPT);
	return (void *)err;
}

/* userfaultfd holds the ioctl still while it reads its argument, and the signal comes then. */
CASE(a_signal_does_not_spoil_the_first_entry_of_a_process)
{
	struct nestedsgx_ioc_enter *wanted = map_pages(1), *argument = map_pages(1);
	struct uffdio_register watched = {
		.range = { (uintptr_t)argument, PAGE },
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};
	struct uffdio_copy copy = { .dst = (uintptr_t)argument, .src = (uintptr_t)wanted, .len = PAGE };
	struct request request = { .op = OP_INVERT };
	int faults = syscall(SYS_userfaultfd, 0);
	struct uffd_msg message;
	pthread_t thread;
	void *error;

	wanted->registers.rax = EENTER;
	wanted->registers.rbx = (uintptr_t)page_of(enclave_load(0), TCS_PAGE);
	wanted->registers.rdi = (uintptr_t)&request;
	CHECK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = count_signal }, NULL) == 0);
	CHECK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) == 0);
	CHECK(ioctl(faults, UFFDIO_REGISTER, &watched) == 0);
	EQUAL(pthread_create(&thread, NULL, enter_from, argument), 0);
	EQUAL(read(faults, &message, sizeof(message)), sizeof(message));
	EQUAL(pthread_kill(thread, SIGUSR1), 0);
	CHECK(ioctl(faults, UFFDIO_COPY, &copy) == 0);
	EQUAL(pthread_join(thread, &error), 0);
	EQUAL(error, 0);
	EQUAL(signals_handled, 1);
	EQUAL(argument->outcome.exit, NESTEDSGX_EXIT_EEXIT);
}

static struct request endless = { .op = OP_SPIN };

static void release_endless(int signal)
{
	(void)signal;
	endless.release = 1;
}

/* Linux runs these timers only on the way back to user mode. */
CASE(a_cpu_timer_interrupts_an_enclave)
{
	struct enclave *enclave = enclave_load(0);
	struct itimerval timer = { .it_value.tv_usec = 100000 };
	struct call call = prepare(enclave, 0, &endless);

	endless.address = page_of(enclave, DATA_PAGE);
	signal(SIGPROF, release_endless);
	CHECK(setitimer(ITIMER_PROF, &timer, NULL) == 0);
	by_enclu(&call);
	expect_inverted(&call);
}

/* A refused EENTER may hold the TCS for a moment, as on SGX. */
static void by_vdso_despite_contention(struct call *call)
{
	do
		by_vdso(call);
	while (call->leaf == ERESUME && call->vector == VECTOR_GP);
}

/* With one SSA frame the TCS is closed to others even while its thread is interrupted. */
CASE(a_busy_tcs_cannot_be_entered)
{
	static volatile uint64_t counter;
	struct enclave *enclave = enclave_load(0);
	struct request request = { .op = OP_INVERT };
	struct spinner *spinner;
	struct call call;

	COMPARE(cpu_count(), >=, 2);
	pin_to_cpu(0);
	spinner = spinner_start(enclave, TCS_COUNT - 1, by_vdso_despite_contention, 1, &counter);
	for (int i = 0; i < CALLS; i++) {
		call = prepare(enclave, TCS_COUNT - 1, &request);
		(i % 2 ? by_ioctl : by_vdso)(&call);
		EQUAL(call.leaf, EENTER);
		EQUAL(call.vector, VECTOR_GP);
	}
	spinner_finish(spinner);
	EQUAL(spinner->call.leaf, EEXIT);
	call = prepare(enclave, TCS_COUNT - 1, &request);
	by_enclu(&call);
	expect_inverted(&call);
}

static void *increment_at_last_tcs(void *enclave)
{
	struct request request = { .op = OP_INCREMENT, .address = page_of(enclave, DATA_PAGE) };
	struct call call;

	do {
		call = prepare(enclave, TCS_COUNT - 1, &request);
		by_vdso_despite_contention(&call);
	} while (call.leaf == EENTER && call.vector == VECTOR_GP);
	EQUAL(call.leaf, EEXIT);
	return NULL;
}

CASE(a_tcs_serves_any_number_of_short_lived_threads)
{
	enum { ROUNDS = 25, THREADS = 8 };
	struct enclave *enclave = enclave_load(0);
	pthread_t threads[THREADS];

	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < THREADS; i++)
			EQUAL(pthread_create(&threads[i], NULL, increment_at_last_tcs, enclave), 0);
		for (int i = 0; i < THREADS; i++)
			EQUAL(pthread_join(threads[i], NULL), 0);
	}
	EQUAL(run(enclave, OP_LOAD, page_of(enclave, DATA_PAGE), 0), ROUNDS * THREADS);
}

struct caller {
	pthread_t thread;
	struct enclave *enclave;
	int index;
};

static void *increment_often(void *argument)
{
	enter_fn *const ways[] = { by_vdso, by_enclu, by_ioctl };
	struct caller *caller = argument;
	struct request request = {
		.op = OP_INCREMENT,
		.address = page_of(caller->enclave, DATA_PAGE),
	};

	for (int i = 0; i < CALLS; i++) {
		struct call call = prepare(caller->enclave, caller->index % TCS_COUNT, &request);

		if (i % 20 == 0)
			pin_to_cpu((caller->index + i / 20) % cpu_count());
		ways[i % 3](&call);
		EQUAL(call.leaf, EEXIT);
	}
	return NULL;
}

CASE(threads_share_enclaves_across_cpus)
{
	enum { ENCLAVES = 3, THREADS = ENCLAVES * TCS_COUNT };
	struct caller callers[THREADS];

	COMPARE(cpu_count(), >=, 2);
	for (int i = 0; i < THREADS; i++) {
		callers[i].index = i;
		callers[i].enclave = i % TCS_COUNT ? callers[i - 1].enclave : enclave_load(0);
	}
	for (int i = 0; i < THREADS; i++)
		EQUAL(pthread_create(&callers[i].thread, NULL, increment_often, &callers[i]), 0);
	for (int i = 0; i < THREADS; i++)
		EQUAL(pthread_join(callers[i].thread, NULL), 0);
	for (int i = 0; i < THREADS; i += TCS_COUNT) {
		struct enclave *enclave = callers[i].enclave;

		EQUAL(run(enclave, OP_LOAD, page_of(enclave, DATA_PAGE), 0), TCS_COUNT * CALLS);
	}
}

CASE(the_mapping_decides_which_enclave_is_entered)
{
	struct enclave *old = enclave_load(0), *new = enclave_open(0);
	void *data = page_of(old, DATA_PAGE);
	struct sigstruct sigstruct;

	run(old, OP_STORE, data, 42);
	new->base = old->base;
	new->secs.base = old->secs.base;
	EQUAL(enclave_create(new), 0);
	enclave_add_pages(new);
	sigstruct = enclave_sign(new);
	EQUAL(enclave_init(new, &sigstruct), 0);

	enclave_map(new);
	EQUAL(run(new, OP_LOAD, data, 0), 0);
	enclave_map(old);
	EQUAL(run(old, OP_LOAD, data, 0), 42);
}
