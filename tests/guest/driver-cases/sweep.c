// SPDX-License-Identifier: MIT
/* Cases: evicted pages are loaded ahead of a sweep, and of nothing else. They count, so they run alone. */
#include <stdlib.h>

#include "machine.h"

static uint64_t pages_loaded(void)
{
	return status().monitor.pages_loaded;
}

/* Returns an enclave whose whole heap is evicted, and whose other pages are in use again. */
static struct enclave *with_evicted_heap(size_t pages)
{
	struct enclave *enclave = enclave_load(pages);

	evict_everything();
	run(enclave, OP_LOAD, page_of(enclave, DATA_PAGE), 0);
	return enclave;
}

static void touch(struct enclave *enclave, size_t page)
{
	run(enclave, OP_INCREMENT, page_of(enclave, HEAP_PAGE + page), 0);
}

/* Each page that comes back evicts another, and from the second pass on those are mapped. */
CASE(a_sweep_loads_sixteen_pages_for_each_round_trip)
{
	enum { PASSES = 3 };
	size_t pages = 2 * status().monitor.epc_pages;
	struct enclave *enclave = enclave_load(pages);

	for (uint64_t pass = 1; pass <= PASSES; pass++) {
		struct nestedsgx_ioc_status before = status(), after;
		uint64_t result = run(enclave, pass < PASSES ? OP_SWEEP : OP_SUM,
				      page_of(enclave, HEAP_PAGE), pages);

		after = status();
		COMPARE(after.monitor.pages_loaded - before.monitor.pages_loaded, >=,
			16 * (after.driver.monitor_calls - before.driver.monitor_calls));
		if (pass == PASSES)
			EQUAL(result, (PASSES - 1) * pages);
	}
}

CASE(single_pages_share_their_round_trips_beyond_the_epc)
{
	size_t epc = status().monitor.epc_pages, added;
	struct enclave *enclave = enclave_open(2 * epc);
	uint64_t before;

	EQUAL(enclave_create(enclave), 0);
	EQUAL(add_zeros(enclave, 0, epc, &added), 0);
	before = status().driver.monitor_calls;
	enclave->page_by_page = 1;
	EQUAL(add_zeros(enclave, epc, epc, &added), 0);
	COMPARE(status().driver.monitor_calls - before, <=, epc / 16);
	expect_measured(enclave);
}

CASE(a_sweep_goes_on_past_resident_pages)
{
	enum { PAGES = 1000, ISLAND = 7 };
	struct enclave *enclave = with_evicted_heap(PAGES);
	uint64_t misses;

	for (size_t page = PAGES - 1; page >= ISLAND; page -= ISLAND)
		touch(enclave, page);
	misses = status().driver.epc_faults;
	EQUAL(run(enclave, OP_SUM, page_of(enclave, HEAP_PAGE), PAGES), (PAGES - 1) / ISLAND);
	COMPARE(status().driver.epc_faults - misses, <, PAGES / 32);
}

CASE(sweeps_that_take_turns_are_each_read_ahead)
{
	enum { SWEEPS = 4, LENGTH = 250, PAGES = SWEEPS * LENGTH };
	struct enclave *enclave = with_evicted_heap(PAGES);
	uint64_t misses = status().driver.epc_faults;

	for (size_t i = 0; i < PAGES; i++)
		touch(enclave, i % SWEEPS * LENGTH + i / SWEEPS);
	COMPARE(status().driver.epc_faults - misses, <, PAGES / 16);
	EQUAL(run(enclave, OP_SUM, page_of(enclave, HEAP_PAGE), PAGES), PAGES);
}

CASE(a_short_sweep_loads_up_to_about_three_times_what_it_uses)
{
	enum { LONGEST = 59, SPACE = 4 * LONGEST };
	/* These end on either side of the ends of stretches. */
	static const size_t lengths[] = { 1, 2, 5, 6, 18, 19, 58, LONGEST };
	size_t count = sizeof(lengths) / sizeof(*lengths);
	struct enclave *enclave = with_evicted_heap((count + 1) * SPACE);

	for (size_t i = 0; i < count; i++) {
		uint64_t before = pages_loaded();

		run(enclave, OP_SWEEP, page_of(enclave, HEAP_PAGE + (i + 1) * SPACE), lengths[i]);
		COMPARE(pages_loaded() - before, >=, lengths[i]);
		COMPARE(pages_loaded() - before, <=, 3 * lengths[i] + 2);
	}
}

CASE(a_stride_loads_only_the_pages_that_it_uses)
{
	enum { STEPS = 100 };
	struct enclave *enclave = with_evicted_heap(10 * STEPS);
	uint64_t before = pages_loaded();

	for (size_t stride = 2, page = 1; stride <= 4; stride++)
		for (int step = 0; step < STEPS; step++, page += stride)
			touch(enclave, page);
	EQUAL(pages_loaded() - before, 3 * STEPS);
}

/* Uses a third of the pages, in an order that is the same in each run. */
static void expect_little_waste(size_t pages)
{
	struct enclave *enclave = with_evicted_heap(pages);
	uint64_t before = pages_loaded(), used = 0;
	char *is_used = calloc(pages, 1);

	CHECK(is_used);
	while (used < pages / 3) {
		size_t page = random() % pages;

		used += !is_used[page];
		is_used[page] = 1;
		touch(enclave, page);
	}
	COMPARE(pages_loaded() - before, <=, used + used / 4);
	free(is_used);
	enclave_unload(enclave);
}

CASE(random_access_loads_little_more_than_it_uses)
{
	expect_little_waste(3000);
	expect_little_waste(150);
}

CASE(a_sweep_evicts_what_it_needs_and_spares_the_new_pages_of_others)
{
	enum { PAGES = 100, TABLES = 16, SHORT_BATCH = 32 };
	size_t epc = status().monitor.epc_pages;
	struct enclave *sweeper = enclave_load(2 * epc), *other = enclave_load(PAGES);
	struct nestedsgx_ioc_status before, after;

	run(other, OP_SWEEP, page_of(other, HEAP_PAGE), PAGES);
	before = status();
	run(sweeper, OP_SWEEP, page_of(sweeper, HEAP_PAGE), epc / 4);
	after = status();
	COMPARE(after.monitor.pages_evicted - before.monitor.pages_evicted, <=,
		after.monitor.pages_loaded - before.monitor.pages_loaded + TABLES + SHORT_BATCH);
	EQUAL(run(other, OP_SUM, page_of(other, HEAP_PAGE), PAGES), PAGES);
	EQUAL(pages_loaded(), after.monitor.pages_loaded);
}

/* The sweep has to evict, if the pages that are promised to the queue are not taken for free ones. */
CASE(a_sweep_is_read_ahead_as_far_beside_a_queue)
{
	enum { PAGES = 179, QUEUED = 500, SPARE = 100 };
	uint64_t misses[2];

	for (int page_by_page = 0; page_by_page < 2; page_by_page++) {
		struct enclave *sweeper = enclave_load(PAGES), *loader;
		size_t pages, added;

		evict_everything();
		pages = status().monitor.free_epc_pages - QUEUED - SPARE;
		loader = enclave_open(pages + QUEUED);
		EQUAL(enclave_create(loader), 0);
		EQUAL(add_zeros(loader, 0, pages, &added), 0);
		run(sweeper, OP_LOAD, page_of(sweeper, DATA_PAGE), 0);

		misses[page_by_page] = status().driver.epc_faults;
		loader->page_by_page = page_by_page;
		EQUAL(add_zeros(loader, pages, QUEUED, &added), 0);
		run(sweeper, OP_SWEEP, page_of(sweeper, HEAP_PAGE), PAGES);
		misses[page_by_page] = status().driver.epc_faults - misses[page_by_page];
		expect_measured(loader);
		enclave_unload(loader);
		enclave_unload(sweeper);
	}
	EQUAL(misses[1], misses[0]);
}

/* Returns an enclave whose heap is filled and evicted, at the cost of the control group. */
static struct enclave *evicted_in_group(size_t pages)
{
	struct enclave *enclave = enclave_build(enclave_open_in_group(pages));

	run(enclave, OP_FILL, page_of(enclave, HEAP_PAGE), pages);
	evict_everything_in_group();
	return enclave;
}

static void sweep_and_check(struct enclave *enclave)
{
	void *heap = page_of(enclave, HEAP_PAGE);

	EQUAL(run(enclave, OP_CHECKSUM, heap, enclave->heap_pages),
	      filled_checksum(heap, enclave->heap_pages));
}

/* The group has room for half of a long batch. */
CASE(reading_ahead_from_swap_does_not_wake_the_oom_killer)
{
	enum { PAGES = 400 };
	struct enclave *enclave;

	pin_to_cpu(0);
	enclave = evicted_in_group(PAGES);
	EQUAL(write_file(GROUP "memory.max", "256K"), 0);
	COMPARE(read_number(GROUP "memory.swap.current", ""), >=, (PAGES - 64) * PAGE);
	sweep_and_check(enclave);
	EQUAL(read_number(GROUP "memory.events", "oom "), 0);
}

CASE(loaded_pages_are_no_longer_charged_if_shmem_has_huge_pages)
{
	enum { PAGES = 1000 };
	const char *huge = "/sys/kernel/mm/transparent_hugepage/shmem_enabled";
	struct enclave *enclave;

	EQUAL(write_file(huge, "always"), 0);
	enclave = evicted_in_group(PAGES);
	EQUAL(write_file(huge, "never"), 0);
	COMPARE(read_number(GROUP "memory.stat", "shmem_thp "), >, 0);
	sweep_and_check(enclave);
	COMPARE(read_number(GROUP "memory.current", ""), <, PAGES / 4 * PAGE);
}
