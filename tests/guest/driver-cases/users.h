/* SPDX-License-Identifier: MIT */
/* Unprivileged users, each a process that takes one step at a time for the case. */
#ifndef USERS_H
#define USERS_H

#include "machine.h"

enum { ALICE = 1001, BOB };

struct user {
	pid_t pid;
	int orders, answers;
};

/* @group is made below GROUP, with no swap. If it is NULL, the user stays in the root group. */
struct user user_start(uid_t uid, const char *group);
/* Ends the process, and with it its enclaves. */
void user_end(struct user user);
/* Has the user run @step, and returns its result. */
long as(struct user user, long (*step)(long), long argument);

/* The steps. A user has one working enclave, whose heap has been filled with a pattern. */
long load_heap(long pages);
long check_heap(long unused);
/* Adds pages to a new enclave until they are refused for want of memory. Returns how many. */
long add_until_refused(long most);
/* Creates empty enclaves until one is refused. Returns how many, added to @count. */
long create_until_refused(long count);
/* Reads the application's memory so sparsely that each read takes a shadow table. */
long touch_sparsely(long count);

/* The sums over the user's enclaves. */
struct nestedsgx_enclave_info use_of(struct user user);

/* These take the path of a group below GROUP. */
void group_write(const char *group, const char *file, const char *text);
long group_read(const char *group, const char *file, const char *key);
void group_remove(const char *group);
/* Returns an errno. */
int group_limit(const char *group, uint32_t cap, uint32_t reserve);

#endif
