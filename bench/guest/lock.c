// SPDX-License-Identifier: MIT
/* The kernel lock. Its module is loaded, and the case `locking` comes before the others. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "case.h"
#include "measure.h"

#define FOLDER		"/sys/kernel/nestedsgx_lock/"
/* Linux writes INT3, the rest of the instruction, and then its first byte. */
#define WRITES_PER_SITE	3

static void put(const char *path, const char *digit)
{
	int file = open(path, O_WRONLY);

	EQUAL(write(file, digit, 1), 1);
	close(file);
}

/* The count is at byte 40 of the status, which is in hex. */
static uint64_t patches(void)
{
	FILE *status = fopen(FOLDER "status", "r");
	uint64_t count;

	CHECK(status && fscanf(status, "%*80c%16lx", &count) == 1);
	fclose(status);
	return __builtin_bswap64(count);
}

CASE(call_before_lock)
{
	MEASURE(syscall(SYS_getppid));
}

CASE(locking)
{
	struct counters begin = region_begin();

	put(FOLDER "lock", "0");
	report(__func__, 1, region_end(begin));
}

CASE(call_under_lock)
{
	MEASURE(syscall(SYS_getppid));
}

CASE(patched_site)
{
	uint64_t before = patches();
	struct counters counts = region_begin();

	put("/proc/sys/kernel/sched_schedstats", "1");
	put("/proc/sys/kernel/sched_schedstats", "0");
	counts = region_end(counts);
	report(__func__, (patches() - before) / WRITES_PER_SITE, counts);
}

CASE(idle_second)
{
	const int seconds = 3;
	struct counters begin = region_begin();

	sleep(seconds);
	report(__func__, seconds, region_end(begin));
}
