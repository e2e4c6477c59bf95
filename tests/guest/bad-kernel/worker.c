// SPDX-License-Identifier: MIT
/* A thread that is at work in the victim while a case does its worst. */
#include <stdlib.h>
#include <sys/mman.h>

#include "server.h"
#include "victim.h"

/* A case that fails cannot release its captive, so that gives up by itself. */
#define CAPTIVE_ROUNDS	(1UL << 31)

static void *work(void *argument)
{
	struct worker *worker = argument;
	const struct nestedsgx_outcome *outcome = &worker->entry.outcome;

	/* To post, it stays on the main thread's CPU, which it takes only between two naps. */
	if (worker->server)
		set_priority(pthread_self(), 2);
	else
		pin_to_cpu(1);
	for (;;) {
		long ending = worker->server ? server_enter(worker->server, &worker->entry) :
					       SGX(ENTER, &worker->entry);

		EQUAL(ending >> 32, NESTEDSGX_STATUS_OK);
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

struct worker *worker_prepare(const struct victim *victim, bool captive)
{
	struct worker *worker = calloc(1, sizeof(*worker));

	CHECK(worker);
	worker->captive = captive;
	worker->counter = new_frame();
	worker->release = new_frame();
	EQUAL(map_guest(victim, COUNTER, worker->counter.address), OK);
	EQUAL(map_guest(victim, RELEASE, worker->release.address), OK);
	worker->entry = entry_of(victim, WORKER_TCS, do_work, AT(VAULT), 0);
	worker->entry.registers.r9 = COUNTER;
	worker->entry.registers.r10 = RELEASE;
	worker->entry.registers.r11 = captive ? CAPTIVE_ROUNDS : 0;
	return worker;
}

static struct worker *start(const struct victim *victim, bool captive)
{
	struct worker *worker = worker_prepare(victim, captive);

	if (exitless())
		worker->server = server_start(1);
	EQUAL(pthread_create(&worker->thread, NULL, work, worker), 0);
	while (!*worker->counter.words)
		nap();
	return worker;
}

struct worker *worker_start(const struct victim *victim)
{
	return start(victim, false);
}

/* Neither a page fault nor another task may make this CPU wait for the lost one. */
static void lock_memory(void)
{
	CHECK(mlockall(MCL_CURRENT) == 0);
}

void capture_second_cpu(void)
{
	lock_memory();
	set_priority(pthread_self(), 1);
	host("+dropped-ticks=%d", SECOND_APIC_ID);
	while (host("?dropped-ticks") == 0)
		continue;
}

void release_second_cpu(void)
{
	host("-dropped-ticks");
	set_priority(pthread_self(), 0);
}

struct worker *worker_capture(const struct victim *victim)
{
	struct worker *worker;

	/* It takes long, and the captive's rounds are few. */
	lock_memory();
	worker = start(victim, true);
	if (exitless())
		server_stay(main_server(), true);
	capture_second_cpu();
	worker_await_progress(worker);
	return worker;
}

void worker_check(struct worker *worker)
{
	const struct nestedsgx_registers *result = &worker->entry.registers;

	COMPARE(result->r8, !=, result->r11);
	EQUAL(result->rdx, result->r8 * SECRET);
	EQUAL(result->r12, result->r8 * SECRET);
	free(worker);
}

void worker_finish(struct worker *worker)
{
	/* In this order, the worker's EEXIT is an exit at which its vCPU gets a tick again. */
	if (worker->captive)
		release_second_cpu();
	*worker->release.words = 1;
	EQUAL(pthread_join(worker->thread, NULL), 0);
	if (worker->server) {
		server_stay(main_server(), false);
		EQUAL(server_stop(worker->server), OK);
	}
	worker_check(worker);
}
