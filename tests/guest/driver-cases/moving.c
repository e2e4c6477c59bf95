// SPDX-License-Identifier: MIT
/* Cases: Linux moves memory and processors. They want swap and two NUMA nodes. */
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "users.h"

#define ROUNDS 20

static int is_in_swap(const volatile void *address)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry;

	EQUAL(pread(pagemap, &entry, sizeof(entry), (uintptr_t)address / PAGE * sizeof(entry)),
	      sizeof(entry));
	CHECK(close(pagemap) == 0);
	return entry >> 62 & 1;
}

CASE(application_memory_can_be_swapped_between_calls)
{
	enum { PAGES = 64 };
	struct enclave *enclave = enclave_load(0);
	uint8_t *buffer = map_pages(PAGES);

	pin_to_cpu(0);
	run(enclave, OP_FILL, buffer, PAGES);
	CHECK(madvise(buffer, PAGES * PAGE, MADV_PAGEOUT) == 0);
	for (int i = 0; i < PAGES; i++)
		CHECK(is_in_swap(buffer + i * PAGE));
	EQUAL(run(enclave, OP_CHECKSUM, buffer, PAGES), filled_checksum(buffer, PAGES));
}

/* A store to a frame that the counter has left would be missing from it. */
static void expect_no_lost_store(struct spinner *spinner, volatile uint64_t *counter)
{
	spinner_finish(spinner);
	EQUAL(spinner->call.leaf, EEXIT);
	EQUAL(*counter, spinner->request.value);
}

CASE(application_memory_can_be_swapped_under_a_running_thread)
{
	uint64_t *counter = map_pages(1);
	struct spinner *spinner = counter_start(enclave_load(0), 0, 0, counter);
	long before = read_number("/proc/vmstat", "pswpout ");

	pin_to_cpu(0);
	while (read_number("/proc/vmstat", "pswpout ") < before + ROUNDS) {
		CHECK(madvise(counter, PAGE, MADV_PAGEOUT) == 0);
		await_change(counter);
	}
	expect_no_lost_store(spinner, counter);
}

CASE(application_memory_can_migrate_under_a_running_thread)
{
	uint64_t *counter = map_pages(1);
	struct spinner *spinner = counter_start(enclave_load(0), 0, cpu_count() - 1, counter);

	/* A move fails while anything holds the page for a moment. */
	for (int moves = 0; moves < ROUNDS;) {
		int wanted = moves % 2, node = -1;

		CHECK(syscall(SYS_move_pages, 0, 1, &counter, &wanted, &node, MPOL_MF_MOVE) >= 0);
		moves += node == wanted;
		await_change(counter);
	}
	expect_no_lost_store(spinner, counter);
}

CASE(evicted_pages_are_charged_to_their_owner_and_can_be_swapped)
{
	enum { PAGES = 256 };
	struct enclave *enclave = enclave_build(enclave_open_in_group(PAGES));
	void *heap = page_of(enclave, HEAP_PAGE);

	pin_to_cpu(0);
	run(enclave, OP_FILL, heap, PAGES);
	evict_everything_in_group();
	COMPARE(read_number(GROUP "memory.current", ""), >=, PAGES * PAGE);
	/* This fails for having asked too much. */
	write_file(GROUP "memory.reclaim", "1G");
	COMPARE(read_number(GROUP "memory.swap.current", ""), >=, PAGES * PAGE);

	EQUAL(run(enclave, OP_CHECKSUM, heap, PAGES), filled_checksum(heap, PAGES));
	COMPARE(read_number(GROUP "memory.swap.current", ""), <, PAGES / 4 * PAGE);
}

CASE(a_processor_can_leave_and_return_under_a_running_thread_but_only_once)
{
	struct user alice = user_start(ALICE, NULL), bob = user_start(BOB, NULL);
	const char *online = "/sys/devices/system/cpu/cpu1/online";
	struct enclave *enclave = enclave_load(0);
	uint64_t *counter = map_pages(1);
	struct spinner *spinner = counter_start(enclave, 0, 1, counter);

	as(alice, load_heap, 8);
	as(bob, load_heap, 8);
	EQUAL(write_file(online, "0"), 0);
	await_change(counter);
	/* A shootdown must not wait for the absent processor. */
	CHECK(mprotect(counter, PAGE, READ_WRITE | PROT_EXEC) == 0);
	await_change(counter);
	EQUAL(write_file(online, "1"), 0);
	expect_no_lost_store(spinner, counter);

	EQUAL(write_file(online, "0"), EBUSY);
	CHECK(kernel_logged("CPU 1 stays online"));
	EQUAL(cpu_count(), 2);
	as(alice, check_heap, 0);
	as(bob, check_heap, 0);

	spinner = counter_start(enclave, 0, 1, counter + 1);
	pin_to_cpu(0);
	CHECK(mprotect(counter, PAGE, READ_WRITE) == 0);
	await_change(counter + 1);
	expect_no_lost_store(spinner, counter + 1);
}
