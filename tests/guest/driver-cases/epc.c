// SPDX-License-Identifier: MIT
/* Cases: every page of the EPC comes back. They need the guest to themselves. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "case.h"
#include "enclave.h"
#include "machine.h"

#define HEAP_PAGES 100

CASE(closing_returns_the_epc)
{
	struct nestedsgx_ioc_status before = status();
	struct enclave *enclave = enclave_load(HEAP_PAGES);

	run(enclave, OP_SWEEP, page_of(enclave, HEAP_PAGE), HEAP_PAGES);
	EQUAL(status().monitor.enclaves, before.monitor.enclaves + 1);
	COMPARE(status().monitor.free_epc_pages, <, before.monitor.free_epc_pages - HEAP_PAGES);

	/* The mapping alone keeps the enclave alive. */
	CHECK(close(enclave->fd) == 0);
	EQUAL(run(enclave, OP_SUM, page_of(enclave, HEAP_PAGE), HEAP_PAGES), HEAP_PAGES);
	CHECK(munmap(enclave->base, enclave->secs.size) == 0);
	expect_as_before(&before);
}

CASE(exiting_returns_the_epc)
{
	struct nestedsgx_ioc_status before = status();
	pid_t child = fork();

	if (child == 0) {
		struct enclave *unfinished = enclave_open(HEAP_PAGES);

		EQUAL(enclave_create(unfinished), 0);
		enclave_add_pages(unfinished);
		run(enclave_load(HEAP_PAGES), OP_INVERT, NULL, 0);
		_exit(0);
	}
	expect_clean_exit(child);
	expect_as_before(&before);
}

CASE(a_child_returns_its_shadow_tables)
{
	struct enclave *enclave = enclave_load(0);
	struct nestedsgx_ioc_status before = status();

	for (int i = 0; i < 5; i++) {
		pid_t child = fork();

		if (child == 0) {
			run(enclave, OP_INVERT, NULL, 0);
			COMPARE(status().monitor.free_epc_pages, <, before.monitor.free_epc_pages);
			if (i % 2)
				enclave_unload(enclave);
			_exit(0);
		}
		expect_clean_exit(child);
		expect_as_before(&before);
	}
}

/* Endless loops fill every processor, yet this process runs on and ends them. */
CASE(killing_an_endless_loop_returns_the_epc)
{
	struct nestedsgx_ioc_status before = status();
	volatile uint64_t *counters = map_shared_page();
	pid_t child = fork();
	int outcome;

	if (child == 0) {
		struct enclave *enclave = enclave_load(HEAP_PAGES);

		for (int i = 0; i < TCS_COUNT; i++)
			spinner_start(enclave, i, i % 2 ? by_ioctl : by_enclu, i % cpu_count(),
				      &counters[i]);
		pause();
	}
	CHECK(child > 0);
	for (int i = 0; i < TCS_COUNT; i++)
		await_change(&counters[i]);
	CHECK(kill(child, SIGKILL) == 0);
	EQUAL(waitpid(child, &outcome, 0), child);
	EQUAL(outcome, SIGKILL);
	expect_as_before(&before);
}

/* The new program inherits the descriptor, and so the enclave, but no mapping and no thread. */
CASE(exec_returns_the_shadow_tables)
{
	static volatile uint64_t counter;
	struct nestedsgx_ioc_status before = status();
	int input[2], output[2];
	pid_t child;
	char byte;

	CHECK(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0);
	child = fork();
	if (child == 0) {
		spinner_start(enclave_load(0), 0, by_enclu, cpu_count() - 1, &counter);
		CHECK(dup2(input[0], STDIN_FILENO) >= 0 && dup2(output[1], STDOUT_FILENO) >= 0);
		CHECK(execlp("cat", "cat", NULL) == 0);
	}
	CHECK(close(output[1]) == 0 && write(input[1], "", 1) == 1);
	EQUAL(read(output[0], &byte, 1), 1);
	EQUAL(status().monitor.enclaves, before.monitor.enclaves + 1);
	EQUAL(status().monitor.spaces, before.monitor.spaces);
	CHECK(close(input[1]) == 0);
	expect_clean_exit(child);
	expect_as_before(&before);
}
