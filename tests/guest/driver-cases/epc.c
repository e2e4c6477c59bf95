// SPDX-License-Identifier: MIT
/* Cases: every page of the EPC comes back. They need the guest to themselves. */
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "case.h"
#include "enclave.h"

#define HEAP_PAGES 100

static void expect_as_before(const struct nestedsgx_ioc_status *before)
{
	struct nestedsgx_ioc_status now = status();

	EQUAL(now.monitor.free_epc_pages, before->monitor.free_epc_pages);
	EQUAL(now.monitor.enclaves, before->monitor.enclaves);
}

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

/* Adds pages to a new enclave until there are none left. */
static struct enclave *exhaust_epc(void)
{
	struct nestedsgx_ioc_status before = status();
	struct enclave *glutton = enclave_open(before.monitor.epc_pages);
	struct secinfo secinfo = { .flags = SECINFO_DATA };
	struct sgx_enclave_add_pages pages = {
		.src = (uintptr_t)map_pages(before.monitor.epc_pages),
		.length = before.monitor.epc_pages * PAGE,
		.secinfo = (uintptr_t)&secinfo,
	};

	EQUAL(enclave_create(glutton), 0);
	EQUAL(ERRNO_OF(ioctl(glutton->fd, SGX_IOC_ENCLAVE_ADD_PAGES, &pages)), ENOMEM);
	COMPARE(pages.count / PAGE, <, before.monitor.free_epc_pages);
	COMPARE(pages.count / PAGE, >, before.monitor.free_epc_pages * 9 / 10);
	return glutton;
}

CASE(running_out_of_epc_is_enomem)
{
	struct enclave *bystander = enclave_load(0), *glutton;
	void *data = page_of(bystander, DATA_PAGE);
	struct nestedsgx_ioc_status before;

	run(bystander, OP_STORE, data, 42);
	before = status();
	glutton = exhaust_epc();
	EQUAL(run(bystander, OP_LOAD, data, 0), 42);
	enclave_unload(glutton);
	expect_as_before(&before);
}

CASE(a_miss_in_a_full_epc_is_a_fault_that_can_be_resumed)
{
	enum { FAR_PAGE = 1024 };
	struct enclave *enclave = enclave_load(0), *glutton;
	uint8_t *far = (uint8_t *)map_pages(2 * FAR_PAGE) + FAR_PAGE * PAGE;
	struct request request = { .op = OP_INCREMENT, .address = far };
	struct call call = prepare(enclave, 0, &request);
	int error;

	run(enclave, OP_INVERT, NULL, 0);
	glutton = exhaust_epc();
	do
		error = enclave_create(enclave_open(0));
	while (!error);
	EQUAL(error, ENOMEM);

	by_vdso(&call);
	EQUAL(call.leaf, ERESUME);
	EQUAL(call.vector, VECTOR_PF);
	CHECK(kernel_logged("Mapping a page refused: The EPC is full"));
	enclave_unload(glutton);
	by_vdso(&call);
	EQUAL(call.leaf, EEXIT);
	EQUAL(*far, 1);
}
