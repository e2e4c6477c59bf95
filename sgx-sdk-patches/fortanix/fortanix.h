/* SPDX-License-Identifier: MIT */
/*
 * libnestedsgx_fortanix.so is preloaded into Fortanix's unchanged ftxsgx-runner.
 * input.c mends its standard input, and threads.c its number of threads.
 * In any other program, their functions only call the ones that they hide.
 * services.c leads an enclave to its own quoting and storage services.
 */
#ifndef NESTEDSGX_FORTANIX_H
#define NESTEDSGX_FORTANIX_H

#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

/* The functions that ours hide. */
extern struct hidden {
	__typeof__(&malloc) malloc;
	__typeof__(&realloc) realloc;
	__typeof__(&free) free;
	__typeof__(&read) read;
	__typeof__(&connect) connect;
	__typeof__(&sched_getaffinity) sched_getaffinity;
} hidden;

void find_hidden(void);

/* Other libraries may call ours before our constructor has run. */
#define NEXT(name) (hidden.name ?: (find_hidden(), hidden.name))

/* The runner's argv, or NULL in another program. */
extern char **runner_arguments;

#endif
