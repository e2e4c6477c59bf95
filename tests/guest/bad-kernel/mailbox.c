// SPDX-License-Identifier: MIT
/* What only exitless calls allow: a mailbox that changes while a server works on its entry. */
#include <string.h>

#include "counters.h"
#include "server.h"
#include "victim.h"

static struct victim victim;
static struct server *server;
static struct worker *worker;

/* Leaves a server in the monitor on the second CPU, where no tick ends its turn. */
static void capture_a_server(void)
{
	server = server_start(1);
	server_stay(server, true);
	capture_second_cpu();
}

/* Leaves that server in the middle of a worker's entry. */
static void begin(void)
{
	victim = victim_start(0);
	worker = worker_prepare(&victim, true);
	capture_a_server();
	server_post(server, &worker->entry);
	worker_await_progress(worker);
}

/* Another server takes the worker, which has had an AEX, to its end. */
static void resume_and_end(void)
{
	EQUAL(worker->entry.registers.rax, ERESUME);
	EQUAL(map_guest(&victim, COUNTER, worker->counter.address), OK);
	*worker->release.words = 1;
	EQUAL(enter(&worker->entry), NESTEDSGX_EXIT_EEXIT);
	worker_check(worker);
	victim_finish(&victim);
}

/* The mailbox is no longer the guest's when the worker leaves, by EEXIT or by a page fault. */
static void lose_the_answer(bool by_eexit)
{
	struct nestedsgx_enter load = entry_of(&victim, WORKER_TCS, do_load, AT(VAULT), 0);

	worker_await_progress(worker);
	if (by_eexit)
		*worker->release.words = 1;
	else
		unmap(&victim, COUNTER);
	while (server->ending == OK)
		continue;
	release_second_cpu();
	EQUAL(server_stop(server), STATUS(NOT_GUEST_MEMORY));

	if (by_eexit) {
		EQUAL(enter(&load), NESTEDSGX_EXIT_EEXIT);
		victim_finish(&victim);
	} else {
		worker->entry.registers.rax = ERESUME;
		resume_and_end();
	}
}

CASE(posted_entries_take_no_switch)
{
	const uint64_t batch = 20;
	uint64_t calls = 0, switches;
	struct nestedsgx_enter entry;
	struct counters counts;

	victim = victim_start(0);
	capture_a_server();
	/* A tick that was armed before is still to come on each other vCPU, and makes two. */
	do {
		COMPARE(calls, <, 3 * batch);
		counts = region_begin();
		for (uint64_t i = 0; i < batch; i++, calls++) {
			entry = entry_of(&victim, TCS, do_increment, AT(SCRATCH), 0);
			EQUAL(server_enter(server, &entry), OK);
			EQUAL(entry.outcome.exit, NESTEDSGX_EXIT_EEXIT);
		}
		switches = region_end(counts).switches;
	} while (switches);
	monitor();
	COMPARE(region_end(counts).switches, >=, 2);

	/* The server gets its tick at its next exit. */
	release_second_cpu();
	entry = entry_of(&victim, WORKER_TCS, do_exit, 0, 0);
	EQUAL(server_enter(server, &entry), OK);
	EQUAL(server_stop(server), OK);
	EQUAL(ask(&victim, do_load, AT(SCRATCH), 0), calls);
	victim_finish(&victim);
}

/* The answer would put RBP, which is zero, where a VMSA has its level. */
CASE(a_mailbox_that_becomes_a_vmsa_in_mid_call_takes_no_answer)
{
	for (int by_eexit = 0; by_eexit < 2; by_eexit++) {
		struct frame vmsa = new_vmsa(), area = new_frame(), mailbox;

		begin();
		mailbox = server->mailbox;
		memcpy((void *)mailbox.words, (void *)vmsa.words, PAGE);
		EQUAL(create_vcpu(mailbox.address, area.address), 0);
		lose_the_answer(by_eexit);

		EQUAL(svsm(DELETE_VCPU, mailbox.address, 0, 0), 0);
		vmsa.words[VMSA_EFER / 8] = 0;
		CHECK(memcmp((void *)mailbox.words, (void *)vmsa.words, PAGE) == 0);
	}
}

CASE(a_mailbox_that_is_invalidated_in_mid_call_takes_no_answer)
{
	for (int by_eexit = 0; by_eexit < 2; by_eexit++) {
		begin();
		EQUAL(pvalidate(server->mailbox.address | INVALIDATE), 0);
		lose_the_answer(by_eexit);
	}
}

CASE(a_mailbox_that_is_shared_in_mid_call_takes_no_answer)
{
	for (int by_eexit = 0; by_eexit < 2; by_eexit++) {
		begin();
		share(server->mailbox.address);
		lose_the_answer(by_eexit);
	}
}

/* Has the captive's next exit be an AEX, and takes the answer. */
static void interrupt_the_captive(void)
{
	release_second_cpu();
	unmap(&victim, COUNTER);
	EQUAL(server_await(server, &worker->entry), OK);
}

CASE(a_mailbox_that_is_overwritten_in_mid_call_changes_nothing)
{
	begin();
	memset((void *)&mailbox_of(server)->enter, 0xff,
	       PAGE - offsetof(struct nestedsgx_mailbox, enter));
	worker_await_progress(worker);
	interrupt_the_captive();

	EQUAL(worker->entry.space, victim.space);
	EQUAL(worker->entry.registers.rbx, AT(WORKER_TCS));
	EQUAL(worker->entry.registers.rip, 0);
	for (size_t i = VECTORS_WORD; i < PAGE / 8; i++)
		EQUAL(server->mailbox.words[i], -1);
	EQUAL(server_stop(server), OK);
	resume_and_end();
}

CASE(two_servers_on_one_mailbox_never_share_a_tcs)
{
	struct nestedsgx_enter entry;
	uint64_t captives_ticket;

	begin();
	captives_ticket = server->tickets;
	/* As if this vCPU had seen the ticket at the same moment. */
	mailbox_of(server)->taken = 0;
	EQUAL(serve_here(server->mailbox), 1);
	EQUAL(server_await(server, &entry), ENDING(0, 0, NESTEDSGX_DETAIL_TCS_BUSY));
	EQUAL(entry.outcome.exit, NESTEDSGX_EXIT_FAULT);

	/* Another thread runs through the same mailbox, and neither gets the other's registers. */
	entry = entry_of(&victim, TCS, do_load, AT(SCRATCH), SECRET);
	do {
		server_post(server, &entry);
		EQUAL(serve_here(server->mailbox), 1);
		EQUAL(server_await(server, &entry), OK);
	} while (entry.outcome.exit == NESTEDSGX_EXIT_INTERRUPT);
	EQUAL(entry.outcome.exit, NESTEDSGX_EXIT_EEXIT);
	for (size_t i = 0; i < PAGE / 8; i++)
		COMPARE(server->mailbox.words[i], !=, SECRET);
	worker_await_progress(worker);

	mailbox_of(server)->posted = 0;
	server->tickets = captives_ticket;
	interrupt_the_captive();
	EQUAL(server_stop(server), OK);
	resume_and_end();
}
