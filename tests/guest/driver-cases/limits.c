// SPDX-License-Identifier: MIT
/* Cases: running out of memory and of handles. They want what those of paging.c want. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "machine.h"

#define BYSTANDER_PAGES 64

static struct enclave *load_bystander(void)
{
	struct enclave *enclave = enclave_load(BYSTANDER_PAGES);

	run(enclave, OP_FILL, page_of(enclave, HEAP_PAGE), BYSTANDER_PAGES);
	return enclave;
}

/* Returns how many pages had to be loaded for that. */
static uint64_t expect_to_go_on(struct enclave *bystander)
{
	void *heap = page_of(bystander, HEAP_PAGE);
	uint64_t loaded = status().monitor.pages_loaded;

	EQUAL(run(bystander, OP_CHECKSUM, heap, BYSTANDER_PAGES),
	      filled_checksum(heap, BYSTANDER_PAGES));
	return status().monitor.pages_loaded - loaded;
}

static void fill_the_control_group(int page_by_page)
{
	struct nestedsgx_ioc_status before = status();
	size_t epc = before.monitor.epc_pages, added;
	struct enclave *bystander = load_bystander(), *glutton = enclave_open_in_group(2 * epc);

	EQUAL(write_file(GROUP "memory.max", "1M"), 0);
	EQUAL(write_file(GROUP "memory.swap.max", "0"), 0);
	glutton->page_by_page = page_by_page;
	EQUAL(enclave_create(glutton), 0);
	EQUAL(add_zeros(glutton, 0, 2 * epc, &added), ENOMEM);
	CHECK(kernel_logged("has no memory for evicted pages"));
	COMPARE(added, >, epc - BYSTANDER_PAGES);
	COMPARE(added, <=, epc + (1 << 20) / PAGE);
	expect_measured(glutton);

	/* The bystander is in another group, and within its share. */
	EQUAL(expect_to_go_on(bystander), 0);
	enclave_unload(load_bystander());
	enclave_unload(bystander);
	enclave_unload(glutton);
	expect_as_before(&before);
}

CASE(a_full_control_group_gives_enomem_and_other_enclaves_go_on)
{
	fill_the_control_group(0);
}

CASE(a_full_control_group_gives_enomem_to_a_loader_of_single_pages)
{
	fill_the_control_group(1);
}

CASE(a_page_that_cannot_be_added_is_a_fault_that_can_be_resumed)
{
	size_t built = status().monitor.epc_pages;
	struct enclave *enclave = enclave_open_in_group(built);
	uint8_t *page = page_of(enclave, HEAP_PAGE + built);
	struct request request = { .op = OP_LEAF, .secinfo = SECINFO_DATA | SECINFO_PENDING };
	size_t spare = enclave->base + enclave->secs.size - page;
	struct call call;

	EQUAL(write_file(GROUP "memory.swap.max", "0"), 0);
	EQUAL(write_file(GROUP "memory.max", "1M"), 0);
	enclave_build(enclave);
	EQUAL(mmap(page, spare, READ_WRITE, MAP_SHARED | MAP_FIXED, enclave->fd, 0), page);
	do {
		CHECK(page < enclave->base + enclave->secs.size);
		request.address = page;
		request.value = EACCEPT;
		call = prepare(enclave, 0, &request);
		by_vdso(&call);
		page += PAGE;
	} while (call.leaf == EEXIT);
	EQUAL(call.vector, VECTOR_PF);
	CHECK(kernel_logged("has no memory for evicted pages"));

	EQUAL(write_file(GROUP "memory.max", "max"), 0);
	EQUAL(resume(&call), 0);
}

static void fill_the_guest(int page_by_page)
{
	struct nestedsgx_ioc_status before = status();
	size_t plenty = 16 * before.monitor.epc_pages, added;
	struct enclave *bystander = load_bystander(), *glutton = enclave_open(plenty);
	long kills = read_number("/proc/vmstat", "oom_kill ");

	leave_memory_for_enclaves(2048);
	glutton->page_by_page = page_by_page;
	EQUAL(enclave_create(glutton), 0);
	EQUAL(add_zeros(glutton, 0, plenty, &added), ENOMEM);
	CHECK(kernel_logged("the guest has no memory or swap left for evicted pages"));
	expect_measured(glutton);

	COMPARE(expect_to_go_on(bystander), >=, BYSTANDER_PAGES);
	EQUAL(read_number("/proc/vmstat", "oom_kill "), kills);
	enclave_unload(bystander);
	enclave_unload(glutton);
	expect_as_before(&before);
}

CASE(a_full_guest_gives_enomem_and_other_enclaves_go_on)
{
	fill_the_guest(0);
}

CASE(a_full_guest_gives_enomem_to_a_loader_of_single_pages)
{
	fill_the_guest(1);
}

CASE(one_enclave_too_many_is_enomem_and_the_log_gives_the_limit)
{
	uint32_t limit = status().monitor.max_enclaves;
	struct enclave *last = NULL, *excess = enclave_open(0);
	char expected[80];

	CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit + 64, limit + 64 }) == 0);
	for (uint32_t i = 0; i < limit; i++) {
		last = enclave_open(0);
		EQUAL(enclave_create(last), 0);
	}
	EQUAL(enclave_create(excess), ENOMEM);
	sprintf(expected, "ECREATE refused: There are %u enclaves already", limit);
	CHECK(kernel_logged(expected));
	enclave_unload(last);
	EQUAL(enclave_create(excess), 0);
}

/* An ERESUME with nothing to resume makes an address space, and maps nothing into it. */
static void make_space(struct enclave *enclave)
{
	struct call call = { .tcs = page_of(enclave, TCS_PAGE), .leaf = ERESUME };

	by_vdso(&call);
	EQUAL(call.vector, VECTOR_GP);
}

CASE(processes_take_turns_when_address_spaces_run_out)
{
	enum { ENCLAVES = 16 };
	struct nestedsgx_ioc_status before = status();
	size_t processes = before.monitor.max_spaces / ENCLAVES;
	struct enclave *enclaves[ENCLAVES];
	pid_t children[processes];
	int ready[2], finish[2];
	char byte;

	for (int i = 0; i < ENCLAVES; i++)
		enclaves[i] = enclave_load(0);
	CHECK(pipe(ready) == 0 && pipe(finish) == 0);
	for (size_t i = 0; i < processes; i++) {
		children[i] = fork();
		if (children[i] == 0) {
			for (int j = 0; j < ENCLAVES; j++)
				make_space(enclaves[j]);
			CHECK(close(finish[1]) == 0 && write(ready[1], "", 1) == 1);
			EQUAL(read(finish[0], &byte, 1), 0);
			/* This space was the idlest. */
			if (i == 0)
				run(enclaves[0], OP_INVERT, NULL, 0);
			_exit(0);
		}
		EQUAL(read(ready[0], &byte, 1), 1);
	}
	EQUAL(status().monitor.spaces, before.monitor.max_spaces);
	run(enclaves[0], OP_INVERT, NULL, 0);
	COMPARE(status().driver.tables_reclaimed, >, before.driver.tables_reclaimed);
	CHECK(close(finish[1]) == 0);
	for (size_t i = 0; i < processes; i++)
		expect_clean_exit(children[i]);
}
