// SPDX-License-Identifier: MIT
/* Cases: the driver faults the application's memory in ahead of an enclave. */
#include <stdlib.h>
#include <sys/mman.h>

#include "case.h"
#include "enclave.h"
#include "machine.h"

#define MAX_STRETCH 509

/* The fills of one operation, each of which costs about two round trips. */
static uint64_t fills(const struct enclave *enclave, int op, void *start, size_t pages)
{
	uint64_t before = status().driver.host_faults;

	run(enclave, op, start, pages);
	return status().driver.host_faults - before;
}

static size_t resident_pages(void *start, size_t pages)
{
	unsigned char *resident = malloc(pages);
	size_t count = 0;

	CHECK(resident && mincore(start, pages * PAGE, resident) == 0);
	for (size_t i = 0; i < pages; i++)
		count += resident[i] & 1;
	free(resident);
	return count;
}

CASE(absent_pages_are_faulted_in_ahead_of_a_sequence)
{
	enum { PAGES = 4096, MOST = PAGES / 128 };
	struct enclave *enclave = enclave_load(0);
	uint64_t *written = map_pages(PAGES), *modified = map_pages(PAGES), *read = map_pages(PAGES);
	uint64_t *shared = mmap(NULL, PAGES * PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	uint64_t invalidations;

	CHECK(shared != MAP_FAILED);
	COMPARE(fills(enclave, OP_FILL, written, PAGES), <=, MOST);
	COMPARE(fills(enclave, OP_SWEEP, modified, PAGES), <=, MOST);
	COMPARE(fills(enclave, OP_SWEEP, shared, PAGES), <=, MOST);
	COMPARE(fills(enclave, OP_SUM, read, PAGES), <=, MOST);
	/* That has mapped the zero page, which writing replaces a stretch at a time. */
	invalidations = status().driver.invalidations;
	COMPARE(fills(enclave, OP_SWEEP, read, PAGES), <=, MOST);
	COMPARE(status().driver.invalidations - invalidations, <=, MOST);

	for (size_t at = 0; at < PAGES * WORDS_PER_PAGE; at += WORDS_PER_PAGE) {
		EQUAL(written[at], &written[at]);
		EQUAL(modified[at], 1);
		EQUAL(shared[at], 1);
		EQUAL(read[at], 1);
	}
}

CASE(a_stride_after_a_sequence_faults_in_nothing_more)
{
	enum { DENSE = 1024, PAGES = 8192 };
	static const size_t strides[] = { 2, 3, 64, 512 };
	struct enclave *enclave = enclave_load(0);

	for (size_t i = 0; i < sizeof(strides) / sizeof(*strides); i++) {
		uint8_t *buffer = map_pages(PAGES);
		size_t end, touched = 0;

		run(enclave, OP_SWEEP, buffer, DENSE);
		end = resident_pages(buffer, PAGES);
		COMPARE(end, <, DENSE + MAX_STRETCH);
		/* The worst start is the page at which the sequence would go on. */
		for (size_t page = end; page < PAGES && touched < 600; page += strides[i], touched++)
			run(enclave, OP_STORE, buffer + page * PAGE, 1);
		COMPARE(resident_pages(buffer, PAGES), <=, end + MAX_STRETCH + touched);
		CHECK(munmap(buffer, PAGES * PAGE) == 0);
	}
}

CASE(nothing_is_faulted_in_beyond_plain_memory)
{
	enum { PLAIN = 20, TOUCHED = 40, PAGES = 256 };
	struct enclave *enclave = enclave_load(0);
	uint8_t *buffer = map_pages(PAGES);

	CHECK(madvise(buffer + PLAIN * PAGE, (PAGES - PLAIN) * PAGE, MADV_RANDOM) == 0);
	run(enclave, OP_SWEEP, buffer, PLAIN);
	EQUAL(resident_pages(buffer, PAGES), PLAIN);
	run(enclave, OP_SWEEP, buffer, TOUCHED);
	EQUAL(resident_pages(buffer, PAGES), TOUCHED);
}
