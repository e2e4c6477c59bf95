// SPDX-License-Identifier: MIT
/* The protected log. It stores getppid() ahead, and an audit rule selects getpgrp(). */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "case.h"
#include "measure.h"

#define DEVICE		"/dev/nestedsgx-log"
/* Each audited call makes the records SYSCALL, PROCTITLE and EOE. */
#define RECORDS_PER_CALL	3

static uint64_t stored_records(void)
{
	uint64_t head[33];
	int log = open(DEVICE, O_RDONLY);

	CHECK(ioctl(log, NESTEDSGX_IOC_LOG_HEAD, &(struct nestedsgx_ioc_log_head){ .head = (uintptr_t)head }) == 0);
	close(log);
	return head[14];
}

/* Counts all that happens until the last record is stored, for each record. */
static void audited(const char *name, int calls, useconds_t pause, int log_is_on)
{
	uint64_t before = log_is_on ? stored_records() : 0;
	struct counters counts = region_begin();

	for (int i = 0; i < calls; i++) {
		syscall(SYS_getpgrp);
		if (pause)
			usleep(pause);
	}
	usleep(30000);
	counts = region_end(counts);
	if (log_is_on)
		EQUAL(stored_records() - before, calls * RECORDS_PER_CALL);
	report(name, calls * RECORDS_PER_CALL, counts);
}

CASE(call_without_log)
{
	MEASURE(syscall(SYS_getppid));
}

CASE(audit_without_log)
{
	/* Without auditd, Linux keeps records up to its backlog's limit, and first takes memory for them. */
	for (int i = 0; i < 3000; i++)
		syscall(SYS_getpgrp);
	usleep(30000);
	audited(__func__, 3000, 0, 0);
}

CASE(call_not_chosen)
{
	MEASURE(syscall(SYS_getpid));
}

CASE(call_ahead)
{
	MEASURE(syscall(SYS_getppid));
}

CASE(line_ahead)
{
	int log = open(DEVICE, O_WRONLY);
	char line[100];

	memset(line, 'x', sizeof(line));
	line[sizeof(line) - 1] = '\n';
	MEASURE(EQUAL(write(log, line, sizeof(line)), sizeof(line)));
}

CASE(audit_under_load)
{
	audited(__func__, 3000, 0, 1);
}

CASE(audit_every_millisecond)
{
	audited(__func__, 300, 1000, 1);
}

CASE(audit_alone)
{
	audited(__func__, 20, 30000, 1);
}

/* A wrong signature takes as long to check as a right one. */
CASE(log_release)
{
	int log = open(DEVICE, O_RDONLY);
	uint8_t release[144];
	struct counters begin;

	memset(release, 0x5a, sizeof(release));
	begin = region_begin();
	EQUAL(ERRNO_OF(ioctl(log, NESTEDSGX_IOC_LOG_RELEASE, &(struct nestedsgx_ioc_log_release){ (uintptr_t)release })),
	      EKEYREJECTED);
	report(__func__, 1, region_end(begin));
}
