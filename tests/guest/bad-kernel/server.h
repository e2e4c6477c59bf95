/* SPDX-License-Identifier: MIT */
/*
 * The exitless way into an enclave. With EXITLESS in the environment, no case may
 * call ENTER. Its entries are posted instead, and another vCPU makes them in SERVE.
 */
#ifndef SERVER_H
#define SERVER_H

#include <semaphore.h>

#include "raw.h"

#define VECTORS_WORD	(NESTEDSGX_MAILBOX_VECTORS / 8)

/* Words of an XSAVE area. */
enum { MXCSR_WORD = 3, HEADER_WORD = 64, INITIAL_MXCSR = 0x1f80 };

/* A thread that calls SERVE whenever an entry has been posted. It never touches the mailbox. */
struct server {
	pthread_t thread;
	int cpu;
	sem_t wanted;
	struct frame mailbox;
	uint64_t tickets;
	/* Its own vector registers, after the last turn in which it served. */
	struct frame registers;
	/* Counts each start and each end of a turn. */
	_Atomic uint64_t steps;
	_Atomic bool stay, stop;
	/* How its last turn ended. It goes on while that is OK. */
	_Atomic long ending;
};

struct server *server_start(int cpu);
/* Returns how its last turn ended. */
long server_stop(struct server *server);
/* The one on the third CPU, which makes the main thread's entries. */
struct server *main_server(void);

/* While this is on, neither it nor its poster sleeps, and Linux runs nothing else in its place. */
void server_stay(struct server *server, bool stay);
/* Waits for the end of the turn that it is in, if any. */
void server_settle(const struct server *server);

volatile struct nestedsgx_mailbox *mailbox_of(const struct server *server);
/* Posts an entry, with vector registers in their initial state. */
void server_post(struct server *server, const struct nestedsgx_enter *entry);
/* These return how the call ended, like SGX_ONCE(). */
long server_await(const struct server *server, struct nestedsgx_enter *entry);
long server_enter(struct server *server, struct nestedsgx_enter *entry);

/* Serves a mailbox for one turn on the calling vCPU. Returns how many entries it made. */
uint32_t serve_here(struct frame mailbox);

#endif
