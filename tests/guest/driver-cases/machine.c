// SPDX-License-Identifier: MIT
/* What several files of cases do to the guest and its EPC. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "machine.h"

void expect_as_before(const struct nestedsgx_ioc_status *before)
{
	struct nestedsgx_ioc_status now = status();

	EQUAL(now.monitor.free_epc_pages, before->monitor.free_epc_pages);
	EQUAL(now.monitor.enclaves, before->monitor.enclaves);
	EQUAL(now.monitor.spaces, before->monitor.spaces);
	EQUAL(now.driver.resident_pages, before->driver.resident_pages);
	EQUAL(now.driver.evicted_pages, before->driver.evicted_pages);
}

int add_zeros(struct enclave *enclave, size_t page, size_t count, size_t *added)
{
	void *zeros = map_pages(count);
	int error = enclave_add(enclave, page, count, SECINFO_DATA, zeros, 0, added);

	CHECK(munmap(zeros, count * PAGE) == 0);
	return error;
}

void expect_measured(struct enclave *enclave)
{
	struct sigstruct sigstruct = enclave_sign(enclave);

	EQUAL(enclave_init(enclave, &sigstruct), 0);
}

static void evict_by(struct enclave *(*open_enclave)(size_t))
{
	size_t pages = status().monitor.epc_pages, added;
	struct enclave *filler = open_enclave(pages);

	EQUAL(enclave_create(filler), 0);
	EQUAL(add_zeros(filler, 0, pages, &added), 0);
	enclave_unload(filler);
	EQUAL(status().driver.resident_pages, 0);
}

void evict_everything(void)
{
	evict_by(enclave_open);
}

void evict_everything_in_group(void)
{
	evict_by(enclave_open_in_group);
}

int write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY), error;

	if (fd < 0)
		fail_at(__FILE__, __LINE__, "%s: %m", path);
	error = ERRNO_OF(write(fd, text, strlen(text)));
	CHECK(close(fd) == 0);
	return error;
}

long read_number(const char *path, const char *key)
{
	FILE *file = fopen(path, "r");
	char line[256];

	CHECK(file);
	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, key, strlen(key))) {
			fclose(file);
			return strtol(line + strlen(key), NULL, 10);
		}
	}
	fail_at(__FILE__, __LINE__, "%s has no %s", path, key);
}

void leave_memory_for_enclaves(long kibibytes)
{
	enum { STEP = 1 << 20 };
	long left = read_number("/proc/meminfo", "MemTotal:") / 16 + kibibytes;
	int ballast = memfd_create("ballast", 0);

	EQUAL(read_number("/proc/meminfo", "SwapTotal:"), 0);
	for (off_t size = 0; read_number("/proc/meminfo", "MemAvailable:") > left; size += STEP)
		CHECK(fallocate(ballast, 0, size, STEP) == 0);
}

struct enclave *enclave_open_in_group(size_t heap_pages)
{
	struct enclave *enclave;

	EQUAL(write_file(GROUP "cgroup.procs", "0"), 0);
	enclave = enclave_open(heap_pages);
	EQUAL(write_file(GROUP "../cgroup.procs", "0"), 0);
	return enclave;
}
