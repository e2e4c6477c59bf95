// SPDX-License-Identifier: MIT
/* driver-cases --list | NAME...: checks the driver from user space, inside the guest. */
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "case.h"
#include "enclave.h"

extern const struct test_case __start_cases[], __stop_cases[];

#define for_each_case(c) \
	for (const struct test_case *c = __start_cases; c < __stop_cases; c++)

/* The exit status of a case that has said why it is skipped. */
#define SKIPPED 77

static const struct test_case *running;
static int control_fd, log_fd;

void fail_at(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "%s:%d: ", file, line);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	_exit(1);
}

void skip(const char *needs)
{
	printf("skipped: %s, which needs %s\n", running->name, needs);
	fflush(stdout);
	_exit(SKIPPED);
}

int control_device(void)
{
	return control_fd;
}

struct nestedsgx_ioc_status status(void)
{
	struct nestedsgx_ioc_status now;

	CHECK(ioctl(control_fd, NESTEDSGX_IOC_STATUS, &now) == 0);
	return now;
}

int kernel_logged(const char *text)
{
	char record[2048];
	ssize_t length;

	while ((length = read(log_fd, record, sizeof(record) - 1)) > 0) {
		record[length] = '\0';
		if (strstr(record, text))
			return 1;
	}
	return 0;
}

void *map_pages(size_t count)
{
	void *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED);
	CHECK(madvise(pages, count * PAGE, MADV_NOHUGEPAGE) == 0);
	return pages;
}

void *map_shared_page(void)
{
	void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	return page;
}

int cpu_count(void)
{
	return sysconf(_SC_NPROCESSORS_ONLN);
}

void pin_to_cpu(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK(sched_setaffinity(0, sizeof(set), &set) == 0);
}

void nap(void)
{
	usleep(1000);
}

void expect_clean_exit(pid_t child)
{
	int outcome;

	CHECK(child > 0);
	EQUAL(waitpid(child, &outcome, 0), child);
	EQUAL(outcome, 0);
}

static int passes(const struct test_case *c)
{
	pid_t child = fork();
	int outcome;

	if (child == 0) {
		control_fd = open("/dev/nestedsgx", O_RDONLY);
		CHECK(control_fd >= 0);
		log_fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK);
		CHECK(log_fd >= 0 && lseek(log_fd, 0, SEEK_END) >= 0);
		running = c;
		c->run();
		if (after_case)
			after_case();
		_exit(0);
	}
	CHECK(child > 0 && waitpid(child, &outcome, 0) == child);
	if (WIFEXITED(outcome) && WEXITSTATUS(outcome) == SKIPPED)
		return 1;
	if (WIFSIGNALED(outcome))
		fprintf(stderr, "%s: %s\n", c->name, strsignal(WTERMSIG(outcome)));
	printf("%s %s\n", outcome ? "FAILED" : "ok", c->name);
	fflush(stdout);
	return outcome == 0;
}

static const struct test_case *find(const char *name)
{
	for_each_case(c)
		if (!strcmp(c->name, name))
			return c;
	fprintf(stderr, "no case is named %s; try --list\n", name);
	exit(2);
}

int main(int argc, char **argv)
{
	int failed = 0;

	if (argc < 2) {
		fprintf(stderr, "usage: %s --list | NAME...\n", argv[0]);
		return 2;
	}
	if (!strcmp(argv[1], "--list")) {
		for_each_case(c)
			puts(c->name);
		return 0;
	}
	for (int i = 1; i < argc; i++)
		failed |= !passes(find(argv[i]));
	return failed;
}
