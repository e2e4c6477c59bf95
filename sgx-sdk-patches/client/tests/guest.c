// SPDX-License-Identifier: MIT
/*
 * The C library and the ioctls beneath it, as root in the guest.
 * Usage: client-cases TARGET_INFO REPORT >QUOTE
 * Without arguments, it expects a driver that does not fit the library.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "nestedsgx_abi.h"
#include "nestedsgx_client.h"

#define CHECK(condition) \
	((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

#define BARE_QUOTE_SIZE 1812
#define NOBODY 65534

static unsigned char target_info[NESTEDSGX_CLIENT_TARGET_INFO_SIZE];
static unsigned char report[NESTEDSGX_CLIENT_REPORT_SIZE];
static unsigned char quote[NESTEDSGX_CLIENT_MAX_QUOTE_SIZE];
static const unsigned char zeros[sizeof(quote)];

static void load(const char *path, void *into, size_t size)
{
	FILE *file = fopen(path, "rb");

	CHECK(file && fread(into, size, 1, file) == 1 && fclose(file) == 0);
}

static int errno_of(unsigned long request, void *argument)
{
	int fd = open("/dev/nestedsgx", O_RDONLY);
	int error = ioctl(fd, request, argument) ? errno : 0;

	close(fd);
	return error;
}

static void ioctls_refuse_bad_arguments(void)
{
	const struct nestedsgx_ioc_quote good = {
		.report = (uintptr_t)report,
		.quote = (uintptr_t)quote,
		.quote_size = BARE_QUOTE_SIZE,
	};
	struct nestedsgx_ioc_target_info target = {};
	struct nestedsgx_ioc_quote bad;

	CHECK(errno_of(NESTEDSGX_IOC_TARGET_INFO, NULL) == EFAULT);
	CHECK(errno_of(NESTEDSGX_IOC_TARGET_INFO, &target) == EFAULT);
	target.reserved[2] = 1;
	CHECK(errno_of(NESTEDSGX_IOC_TARGET_INFO, &target) == EINVAL);

	CHECK(errno_of(NESTEDSGX_IOC_QUOTE, NULL) == EFAULT);
	bad = good, bad.report = 0;
	CHECK(errno_of(NESTEDSGX_IOC_QUOTE, &bad) == EFAULT);
	bad = good, bad.quote = 0;
	CHECK(errno_of(NESTEDSGX_IOC_QUOTE, &bad) == EFAULT);
	bad = good, bad.reserved[4] = 1;
	CHECK(errno_of(NESTEDSGX_IOC_QUOTE, &bad) == EINVAL);
	bad = good, bad.quote_size--;
	CHECK(errno_of(NESTEDSGX_IOC_QUOTE, &bad) == ERANGE && bad.quote_size == BARE_QUOTE_SIZE);
}

static void library_refuses_bad_arguments(void)
{
	size_t size = sizeof(quote);

	CHECK(nestedsgx_client_target_info(NULL) == -EINVAL);
	CHECK(nestedsgx_client_quote(NULL, quote, &size) == -EINVAL);
	CHECK(nestedsgx_client_quote(report, NULL, &size) == -EINVAL);
	CHECK(nestedsgx_client_quote(report, quote, NULL) == -EINVAL);
	CHECK(nestedsgx_client_quote(zeros, quote, &size) == -EBADMSG);
	size = BARE_QUOTE_SIZE;
	CHECK(nestedsgx_client_quote(report, quote, &size) == -ERANGE);
}

int main(int argc, char **argv)
{
	unsigned char own_target_info[sizeof(target_info)];
	size_t size = 0;

	if (argc == 1) {
		CHECK(nestedsgx_client_target_info(own_target_info) == -EPROTONOSUPPORT);
		return 0;
	}
	CHECK(argc == 3);
	load(argv[1], target_info, sizeof(target_info));
	load(argv[2], report, sizeof(report));

	ioctls_refuse_bad_arguments();
	library_refuses_bad_arguments();
	CHECK(memcmp(quote, zeros, sizeof(quote)) == 0);

	CHECK(nestedsgx_client_target_info(own_target_info) == 0);
	CHECK(memcmp(own_target_info, target_info, sizeof(target_info)) == 0);
	CHECK(nestedsgx_client_refresh() == 0);
	CHECK(nestedsgx_client_quote(report, NULL, &size) == -ERANGE && size <= sizeof(quote));
	CHECK(nestedsgx_client_quote(report, quote, &size) == 0);
	CHECK(fwrite(quote, size, 1, stdout) == 1 && fflush(stdout) == 0);

	CHECK(setenv("NESTEDSGX_CERTS", "no-such-folder", 1) == 0);
	CHECK(nestedsgx_client_quote(report, quote, &size) == -ENOKEY);
	CHECK(setuid(NOBODY) == 0);
	CHECK(nestedsgx_client_refresh() == -EPERM);
	return 0;
}
