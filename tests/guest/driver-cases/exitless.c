// SPDX-License-Identifier: MIT
/* Cases: exitless calls. Which calls a server takes depends on timing, so these repeat until some are. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "machine.h"

#define PARAMETER	"/sys/module/nestedsgx/parameters/exitless"
#define TICKS		PARAMETER "_ticks"
#define WAIT		PARAMETER "_wait_us"

/* Returns an errno. */
static int set_servers(const char *count)
{
	return write_file(PARAMETER, count);
}

/* Returns the value that a parameter had. */
static long exchange(const char *parameter, long value)
{
	long old = read_number(parameter, "");
	char text[24];

	snprintf(text, sizeof(text), "%ld", value);
	EQUAL(write_file(parameter, text), 0);
	return old;
}

/*
 * Repeats @work until servers have made @entries more entries. Callers wait for as
 * long as they can, so the host need not run both vCPUs at the same time.
 */
static void until_served(uint64_t entries, void (*work)(struct enclave *), struct enclave *enclave)
{
	uint64_t goal = status().driver.exitless_entries + entries;
	long wait = exchange(WAIT, 100000);

	EQUAL(set_servers("1"), 0);
	while (status().driver.exitless_entries < goal)
		for (int i = 0; i < 20; i++)
			work(enclave);
	EQUAL(set_servers("0"), 0);
	exchange(WAIT, wait);
}

static void invert_both_ways(struct enclave *enclave)
{
	enter_fn *ways[] = { by_enclu, by_ioctl };

	for (int i = 0; i < 2; i++) {
		struct request request = { .op = OP_INVERT };
		struct call call = prepare(enclave, 0, &request);

		ways[i](&call);
		expect_inverted(&call);
	}
}

CASE(registers_pass_through_a_server)
{
	until_served(50, invert_both_ways, enclave_load(0));
}

static uint64_t increments;

static void increment(struct enclave *enclave)
{
	run(enclave, OP_INCREMENT, page_of(enclave, DATA_PAGE), 0);
	increments++;
}

CASE(each_call_runs_once_while_servers_come_and_go)
{
	struct enclave *enclave = enclave_load(0);

	for (int round = 0; round < 5; round++)
		until_served(20, increment, enclave);
	EQUAL(run(enclave, OP_LOAD, page_of(enclave, DATA_PAGE), 0), increments);
}

/* So short a wait withdraws entries all the time, some just as they are taken. */
CASE(each_call_runs_once_while_entries_are_withdrawn)
{
	struct enclave *enclave = enclave_load(0);
	long wait = exchange(WAIT, 1);

	EQUAL(set_servers("1"), 0);
	for (int i = 0; i < 2000; i++)
		increment(enclave);
	EQUAL(set_servers("0"), 0);
	exchange(WAIT, wait);
	EQUAL(run(enclave, OP_LOAD, page_of(enclave, DATA_PAGE), 0), increments);
}

static uint64_t served_before;
static _Atomic bool visited;

/* To move a thread, Linux needs both CPUs. */
static void *visit_every_cpu(void *argument)
{
	for (int i = 0; i < 5 * cpu_count(); i++) {
		pin_to_cpu(i % cpu_count());
		nap();
	}
	visited = true;
	return argument;
}

static void increment_during_visits(struct enclave *enclave)
{
	pthread_t visitor;

	/* It starts once a server is at work, and the calls then never pause until it has ended. */
	increment(enclave);
	if (visited || status().driver.exitless_entries == served_before)
		return;
	EQUAL(pthread_create(&visitor, NULL, visit_every_cpu, NULL), 0);
	while (!visited)
		increment(enclave);
	EQUAL(pthread_join(visitor, NULL), 0);
}

CASE(linux_runs_on_every_cpu_while_calls_keep_coming)
{
	served_before = status().driver.exitless_entries;
	until_served(1, increment_during_visits, enclave_load(0));
	CHECK(visited);
}

static void fault_and_resume(struct enclave *enclave)
{
	static const uint64_t zeros[16][4];
	uint64_t *word = map_pages(1);
	struct request request = { .op = OP_STORE, .address = word, .value = 7 };
	struct call call = prepare(enclave, 0, &request);

	EQUAL(mprotect(word, PAGE, PROT_READ), 0);
	by_ioctl(&call);
	expect_exception_of(&call, VECTOR_PF);
	CHECK(!memcmp(call.registers.ymm, zeros, sizeof(zeros)));
	EQUAL(mprotect(word, PAGE, PROT_READ | PROT_WRITE), 0);
	by_ioctl(&call);
	EQUAL(call.leaf, EEXIT);
	EQUAL(*word, 7);
	EQUAL(munmap(word, PAGE), 0);
	for (int i = 0; i < 3; i++)
		invert_both_ways(enclave);
}

CASE(a_served_call_can_fault_and_be_resumed)
{
	until_served(50, fault_and_resume, enclave_load(0));
}

CASE(calls_switch_vmpl_when_no_processor_is_free_to_serve)
{
	struct enclave *enclave = enclave_load(0);
	struct nestedsgx_driver_status before = status().driver, after;

	EQUAL(cpu_count(), 1);
	EQUAL(set_servers("1"), 0);
	for (int i = 0; i < 100; i++)
		increment(enclave);
	EQUAL(set_servers("0"), 0);
	after = status().driver;
	EQUAL(after.exitless_entries, before.exitless_entries);
	COMPARE(after.exitless_fallbacks, >, before.exitless_fallbacks);
	EQUAL(run(enclave, OP_LOAD, page_of(enclave, DATA_PAGE), 0), 100);
}

CASE(the_parameters_of_exitless_calls_are_checked)
{
	EQUAL(set_servers("17"), EINVAL);
	EQUAL(set_servers("-1"), EINVAL);
	EQUAL(set_servers("many"), EINVAL);
	EQUAL(set_servers("16"), 0);
	EQUAL(set_servers("0"), 0);
	EQUAL(write_file(TICKS, "0"), EINVAL);
	EQUAL(write_file(TICKS, "9"), EINVAL);
	EQUAL(exchange(TICKS, exchange(TICKS, 1)), 1);
	EQUAL(write_file(WAIT, "0"), EINVAL);
	EQUAL(write_file(WAIT, "100001"), EINVAL);
}
