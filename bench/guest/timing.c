// SPDX-License-Identifier: MIT
/* Empty ECALLs against the TSC, on two vCPUs. Only ratios within one run mean anything. */
#include <x86intrin.h>

#include "measure.h"
#include "pieces.h"

#define EXITLESS	"/sys/module/nestedsgx/parameters/exitless"
#define CALLS		2000
/* The variants take turns, so that a change in the host's speed meets them alike. */
#define ROUNDS		5

/* Begins a line that print_counters() ends. */
static void print_time(const char *name, uint64_t calls, uint64_t time)
{
	printf("{\"name\":\"%s\",\"units\":%lu,\"time\":%lu", name, calls, time);
}

/* The time is one call's median. */
static void time_calls(const char *name, const struct piece *piece, run_fn *run)
{
	static uint64_t times[CALLS];
	struct counters counts;
	uint64_t fallbacks;

	run(piece);
	fallbacks = status().driver.exitless_fallbacks;
	counts = region_begin();
	for (size_t i = 0; i < CALLS; i++) {
		uint64_t start = __rdtsc();

		run(piece);
		times[i] = __rdtsc() - start;
	}
	counts = region_end(counts);
	print_time(name, CALLS, median(times, CALLS));
	printf(",\"fallbacks\":%lu", (uint64_t)status().driver.exitless_fallbacks - fallbacks);
	print_counters(counts);
}

/* Returns false if the driver has no exitless calls. */
static int set_serving_cpus(int count)
{
	FILE *parameter = fopen(EXITLESS, "r+");

	if (!parameter && errno == ENOENT)
		return 0;
	CHECK(parameter && fprintf(parameter, "%d\n", count) > 0 && fclose(parameter) == 0);
	return 1;
}

CASE(latency)
{
	struct enclave *enclave = enclave_load(0);
	struct piece empty = PIECE(enclave, code_empty);

	pin_to_cpu(0);
	for (int round = 0; round < ROUNDS; round++) {
		time_calls("switching_enclu", &empty, run_by_enclu);
		time_calls("switching_ioctl", &empty, run_by_ioctl);
		if (!set_serving_cpus(1))
			continue;
		time_calls("exitless_enclu", &empty, run_by_enclu);
		time_calls("exitless_ioctl", &empty, run_by_ioctl);
		set_serving_cpus(0);
	}
}

struct caller {
	pthread_t thread;
	int cpu;
	struct piece piece;
	pthread_barrier_t *barrier;
};

static void *keep_calling(void *argument)
{
	struct caller *caller = argument;

	pin_to_cpu(caller->cpu);
	run_by_enclu(&caller->piece);
	pthread_barrier_wait(caller->barrier);
	for (size_t i = 0; i < CALLS; i++)
		run_by_enclu(&caller->piece);
	return NULL;
}

/* The time is that of all threads' calls, divided by their number. This thread is the first. */
static void time_threads(const char *name, const struct enclave *enclave, int threads)
{
	struct caller callers[TCS_COUNT];
	pthread_barrier_t barrier;
	struct counters counts;
	uint64_t time;

	EQUAL(pthread_barrier_init(&barrier, NULL, threads), 0);
	counts = region_begin();
	time = __rdtsc();
	for (int i = threads - 1; i >= 0; i--) {
		callers[i] = (struct caller){
			.cpu = i,
			.piece = { page_of(enclave, TCS_PAGE + i), .code = CODE(enclave, code_empty) },
			.barrier = &barrier,
		};
		if (i)
			EQUAL(pthread_create(&callers[i].thread, NULL, keep_calling, &callers[i]), 0);
	}
	keep_calling(&callers[0]);
	for (int i = 1; i < threads; i++)
		EQUAL(pthread_join(callers[i].thread, NULL), 0);
	time = __rdtsc() - time;
	counts = region_end(counts);
	print_time(name, threads * CALLS, time / (threads * CALLS));
	print_counters(counts);
	EQUAL(pthread_barrier_destroy(&barrier), 0);
}

CASE(scaling)
{
	struct enclave *enclave = enclave_load(0);

	COMPARE(cpu_count(), >=, 2);
	for (int round = 0; round < ROUNDS; round++) {
		time_threads("one_thread", enclave, 1);
		time_threads("two_threads", enclave, 2);
	}
}
