// SPDX-License-Identifier: MIT
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server.h"

/* So that entries meet both kinds of tick: those that end a turn, and those that do not. */
#define EXTRA_TICKS	2

/* The entries that SERVE has reported in this case, and those of them that did not begin. */
static _Atomic uint64_t served, refused;
static uint64_t entries_before;
static struct server *of_main;

static uint64_t monitors_entries(void)
{
	struct nestedsgx_monitor_status now = monitor();

	return now.eenters + now.eresumes;
}

/* One turn. The caller's vector registers end up in @area, and its others must not change. */
static struct nestedsgx_serve take_turn(struct frame mailbox, struct frame area)
{
	static _Thread_local struct frame block;
	struct nestedsgx_serve request = {
		.head.size = sizeof(request),
		.mailbox = mailbox.address,
		.extra_ticks = EXTRA_TICKS,
	};

	if (!block.address)
		block = new_far_frame();
	memcpy((void *)block.words, &request, sizeof(request));
	call_and_save(SGX_RAX(SERVE), block.address, area);
	EQUAL(data_selectors(), 0);
	memcpy(&request, (void *)block.words, sizeof(request));
	served += request.served;
	return request;
}

uint32_t serve_here(struct frame mailbox)
{
	struct nestedsgx_serve answer = take_turn(mailbox, new_far_frame());

	EQUAL(ending_of(&answer.head), OK);
	return answer.served;
}

static void *serve(void *argument)
{
	struct server *server = argument;
	struct frame area = new_far_frame();

	pin_to_cpu(server->cpu);
	while (!server->stop && server->ending == OK) {
		struct nestedsgx_serve answer;

		if (!server->stay)
			CHECK(sem_wait(&server->wanted) == 0);
		while (sem_trywait(&server->wanted) == 0)
			continue;
		server->steps++;
		answer = take_turn(server->mailbox, area);
		if (answer.served)
			memcpy((void *)server->registers.words, (void *)area.words, PAGE);
		server->ending = ending_of(&answer.head);
		server->steps++;
	}
	return NULL;
}

struct server *server_start(int cpu)
{
	struct server *server = calloc(1, sizeof(*server));

	CHECK(server && exitless() && sem_init(&server->wanted, 0, 0) == 0);
	server->cpu = cpu;
	server->mailbox = new_far_frame();
	server->registers = new_far_frame();
	EQUAL(pthread_create(&server->thread, NULL, serve, server), 0);
	return server;
}

long server_stop(struct server *server)
{
	long ending;

	server->stop = true;
	CHECK(sem_post(&server->wanted) == 0);
	EQUAL(pthread_join(server->thread, NULL), 0);
	ending = server->ending;
	free(server);
	return ending;
}

struct server *main_server(void)
{
	if (!of_main) {
		entries_before = monitors_entries();
		of_main = server_start(2);
	}
	return of_main;
}

void server_stay(struct server *server, bool stay)
{
	uint64_t steps;

	server->stay = stay;
	steps = server->steps;
	CHECK(sem_post(&server->wanted) == 0);
	/* One of these is the start of a turn, and it does not sleep after that. */
	while (stay && server->steps < steps + 2)
		nap();
	set_priority(server->thread, stay);
}

void server_settle(const struct server *server)
{
	uint64_t steps = server->steps;

	while (steps % 2 && server->steps == steps)
		nap();
}

volatile struct nestedsgx_mailbox *mailbox_of(const struct server *server)
{
	return (volatile void *)server->mailbox.words;
}

void server_post(struct server *server, const struct nestedsgx_enter *entry)
{
	volatile struct nestedsgx_mailbox *mailbox = mailbox_of(server);
	volatile uint64_t *vectors = server->mailbox.words + VECTORS_WORD;

	memset((void *)vectors, 0, NESTEDSGX_MAILBOX_VECTORS_SIZE);
	vectors[MXCSR_WORD] = INITIAL_MXCSR;
	mailbox->enter = *entry;
	mailbox->enter.head = (struct nestedsgx_head){ .size = sizeof(*entry) };
	atomic_thread_fence(memory_order_release);
	mailbox->posted = ++server->tickets;
	CHECK(sem_post(&server->wanted) == 0);
}

long server_await(const struct server *server, struct nestedsgx_enter *entry)
{
	volatile struct nestedsgx_mailbox *mailbox = mailbox_of(server);

	while (mailbox->answered != server->tickets) {
		EQUAL(server->ending, OK);
		if (!server->stay)
			nap();
	}
	*entry = mailbox->enter;
	refused += entry->head.status != NESTEDSGX_STATUS_OK ||
		   entry->outcome.exit == NESTEDSGX_EXIT_FAULT;
	return ending_of(&entry->head);
}

long server_enter(struct server *server, struct nestedsgx_enter *entry)
{
	server_post(server, entry);
	return server_await(server, entry);
}

/* The monitor's own counts must show that every entry of the case came through a mailbox. */
void after_case(void)
{
	if (!of_main)
		return;
	EQUAL(server_stop(of_main), OK);
	EQUAL(monitors_entries() - entries_before, served - refused);
	printf("served %lu\n", served - refused);
	fflush(stdout);
}
