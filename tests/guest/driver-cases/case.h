/* SPDX-License-Identifier: MIT */
/* Named test cases and their assertions. Each case runs in a process of its own. */
#ifndef CASE_H
#define CASE_H

#include <errno.h>
#include <stdint.h>
#include <sys/types.h>

#include <nestedsgx_abi.h>

struct test_case {
	const char *name;
	void (*run)(void);
};

#define CASE(name)                                                            \
	static void name(void);                                               \
	static const struct test_case case_##name                             \
		__attribute__((used, section("cases"))) = { #name, name };    \
	static void name(void)

/* A program may define this, to check more at the end of each case. */
void after_case(void) __attribute__((weak));

_Noreturn void fail_at(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Ends a case that could not fail on this machine, which lacks what it @needs. */
_Noreturn void skip(const char *needs);

#define CHECK(condition)                                                      \
	do {                                                                  \
		if (!(condition))                                             \
			fail_at(__FILE__, __LINE__, "not true: %s (errno %d)",\
				#condition, errno);                           \
	} while (0)

#define COMPARE(left, operator, right)                                        \
	do {                                                                  \
		long left_ = (long)(left), right_ = (long)(right);            \
		if (!(left_ operator right_))                                 \
			fail_at(__FILE__, __LINE__,                           \
				"not true: %s %s %s: %ld (%#lx), %ld (%#lx)", \
				#left, #operator, #right,                     \
				left_, left_, right_, right_);                \
	} while (0)

#define EQUAL(left, right) COMPARE(left, ==, right)

/* The errno of a call that returns -1 or MAP_FAILED, or 0 if it succeeded. */
#define ERRNO_OF(call) ((long)(call) == -1 ? errno : 0)

/* An open /dev/nestedsgx. */
int control_device(void);
struct nestedsgx_ioc_status status(void);
/* Whether the kernel has logged @text since the case began. */
int kernel_logged(const char *text);

/* Fresh, untouched, private memory in small pages. */
void *map_pages(size_t count);
/* Fresh memory that children share. */
void *map_shared_page(void);
int cpu_count(void);
void pin_to_cpu(int cpu);
/* Yields the processor inside a loop that waits for another thread. */
void nap(void);
void expect_clean_exit(pid_t child);

#endif
