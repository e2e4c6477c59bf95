// SPDX-License-Identifier: MIT
/* A thread that is at work in the victim while a case does its worst. */
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "victim.h"

/* A case that fails cannot release its captive, so that gives up by itself. */
#define CAPTIVE_ROUNDS	(1UL << 31)

static void *work(void *argument)
{
	struct worker *worker = argument;
	const struct nestedsgx_outcome *outcome = &worker->entry.outcome;

	pin_to_cpu(1);
	for (;;) {
		EQUAL(SGX(ENTER, &worker->entry) >> 32, NESTEDSGX_STATUS_OK);
		if (outcome->exit == NESTEDSGX_EXIT_EEXIT)
			return NULL;
		if (outcome->exit == NESTEDSGX_EXIT_INTERRUPT) {
			worker->ticks++;
			continue;
		}
		EQUAL(outcome->vector, VECTOR_PF);
		worker->page_faults++;
	}
}

void worker_await_progress(const struct worker *worker)
{
	uint64_t before = *worker->counter.words;

	while (*worker->counter.words == before)
		CHECK(!worker->captive || before != CAPTIVE_ROUNDS);
}

static struct worker *start(const struct victim *victim, uint64_t rounds)
{
	struct worker *worker = calloc(1, sizeof(*worker));

	CHECK(worker);
	worker->counter = new_frame();
	worker->release = new_frame();
	EQUAL(map_guest(victim, COUNTER, worker->counter.address), OK);
	EQUAL(map_guest(victim, RELEASE, worker->release.address), OK);
	worker->entry = entry_of(victim, WORKER_TCS, do_work, AT(VAULT), 0);
	worker->entry.registers.r9 = COUNTER;
	worker->entry.registers.r10 = RELEASE;
	worker->entry.registers.r11 = rounds;
	EQUAL(pthread_create(&worker->thread, NULL, work, worker), 0);
	while (!*worker->counter.words)
		nap();
	return worker;
}

struct worker *worker_start(const struct victim *victim)
{
	return start(victim, 0);
}

static void set_policy(int policy, int priority)
{
	CHECK(sched_setscheduler(0, policy, &(struct sched_param){ priority }) == 0);
}

struct worker *worker_capture(const struct victim *victim)
{
	struct worker *worker;

	/* Neither a page fault nor another task may make this CPU wait for the lost one. */
	CHECK(mlockall(MCL_CURRENT) == 0);
	worker = start(victim, CAPTIVE_ROUNDS);
	worker->captive = true;
	set_policy(SCHED_FIFO, 1);

	host("+dropped-ticks=%d", SECOND_APIC_ID);
	while (host("?dropped-ticks") == 0)
		continue;
	worker_await_progress(worker);
	return worker;
}

void worker_finish(struct worker *worker)
{
	const struct nestedsgx_registers *result = &worker->entry.registers;

	if (worker->captive)
		host("-dropped-ticks");
	*worker->release.words = 1;
	set_policy(SCHED_OTHER, 0);
	EQUAL(pthread_join(worker->thread, NULL), 0);
	COMPARE(result->r8, !=, result->r11);
	EQUAL(result->rdx, result->r8 * SECRET);
	EQUAL(result->r12, result->r8 * SECRET);
	free(worker);
}
