// SPDX-License-Identifier: MIT
/*
 * An application of the first release. It uses every ioctl of that release's header.
 *
 * Usage: released-ioctls PAGES SIGSTRUCT QUOTE, as root in the guest.
 * It prints the enclave's seal keys, and writes a quote without certificates to QUOTE.
 */
#include <asm/sgx.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "nestedsgx_abi.h"

#define CHECK(condition) \
	((condition) ? (void)0 : err(1, "line %d: %s", __LINE__, #condition))
#define FAILS(call, error) CHECK((call) == -1 && errno == (error))

#define PAGE 4096UL
#define BARE_QUOTE_SIZE 1812
#define EENTER 2
#define ERESUME 3
#define SEAL_KEY 4
#define BY_MRENCLAVE 1
#define BY_MRSIGNER 2
#define PAGE_FAULT 14

enum { CODE, DATA, TCS, SSA, PAGES };

struct key_request {
	uint16_t name, policy, isv_svn, reserved;
	uint8_t cpu_svn[16];
	uint8_t rest[488];
};

/* What the enclave copies in and out. */
static struct {
	uint8_t target_info[NESTEDSGX_TARGET_INFO_SIZE];
	struct key_request key_request;
	uint8_t report_data[64];
	uint8_t key[16];
	_Alignas(512) uint8_t report[NESTEDSGX_REPORT_SIZE];
} exchange = {
	.key_request = { .name = SEAL_KEY, .isv_svn = 3, .cpu_svn = { 4, 0, 0, 0, 0, 0, 24, 219 } },
	.report_data = "released",
};

static int device;
static uint8_t *base;

static void read_file(const char *path, void *into, size_t size)
{
	FILE *file = fopen(path, "rb");

	CHECK(file && fread(into, size, 1, file) == 1 && fclose(file) == 0);
}

static void load(const char *pages_path, const char *sigstruct_path)
{
	static const uint64_t flags[PAGES] = { 0x205, 0x203, 0x100, 0x203 };
	static _Alignas(PAGE) uint8_t pages[PAGES][PAGE];
	static uint64_t secs[PAGE / 8];
	static uint8_t sigstruct[1808];
	struct sgx_enclave_create create = { .src = (uintptr_t)secs };
	struct sgx_enclave_init init = { .sigstruct = (uintptr_t)sigstruct };
	int fd = open("/dev/sgx_enclave", O_RDWR);

	read_file(pages_path, pages, sizeof(pages));
	read_file(sigstruct_path, sigstruct, sizeof(sigstruct));
	base = mmap(NULL, 2 * sizeof(pages), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(fd >= 0 && base != MAP_FAILED);
	base += -(uintptr_t)base % sizeof(pages);

	secs[0] = sizeof(pages);
	secs[1] = (uintptr_t)base;
	secs[2] = 1; /* SSAFRAMESIZE */
	secs[6] = 4; /* MODE64BIT */
	secs[7] = 3; /* XFRM */
	CHECK(ioctl(fd, SGX_IOC_ENCLAVE_CREATE, &create) == 0);
	for (int page = 0; page < PAGES; page++) {
		_Alignas(64) uint64_t secinfo[8] = { flags[page] };
		struct sgx_enclave_add_pages add = {
			.src = (uintptr_t)pages[page],
			.offset = page * PAGE,
			.length = PAGE,
			.secinfo = (uintptr_t)secinfo,
			.flags = SGX_PAGE_MEASURE,
		};

		CHECK(ioctl(fd, SGX_IOC_ENCLAVE_ADD_PAGES, &add) == 0);
		CHECK(mmap(base + page * PAGE, PAGE, PROT_READ | (page == CODE ? PROT_EXEC : PROT_WRITE),
			   MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED);
	}
	CHECK(ioctl(fd, SGX_IOC_ENCLAVE_INIT, &init) == 0);
}

static struct nestedsgx_ioc_enter eenter(void *argument)
{
	return (struct nestedsgx_ioc_enter){ .registers = {
		.rax = EENTER,
		.rbx = (uintptr_t)base + TCS * PAGE,
		.rcx = 0x1000,
		.rdi = (uintptr_t)argument,
		.r15 = 15,
		.rip = 0x2000,
	} };
}

static void run(struct nestedsgx_ioc_enter *enter)
{
	do
		CHECK(ioctl(device, NESTEDSGX_IOC_ENTER, enter) == 0);
	while (enter->outcome.exit == NESTEDSGX_EXIT_INTERRUPT);
}

static void print_seal_key(const char *name, uint16_t policy)
{
	struct nestedsgx_ioc_enter enter = eenter(&exchange);

	exchange.key_request.policy = policy;
	run(&enter);
	CHECK(enter.outcome.exit == NESTEDSGX_EXIT_EEXIT && enter.registers.rdx == 0);
	CHECK(enter.registers.rip == 0x2000 && enter.registers.rcx == 0x1000);
	CHECK(enter.registers.r15 == 15);
	printf("%s ", name);
	for (size_t i = 0; i < sizeof(exchange.key); i++)
		printf("%02x", exchange.key[i]);
	printf("\n");
}

static void the_stack_follows_the_enclaves(void)
{
	static _Alignas(16) uint8_t stack[4 * PAGE];
	struct nestedsgx_ioc_enter enter = eenter(&exchange);
	uintptr_t rsp;

	enter.flags = NESTEDSGX_ENTER_FOLLOW_STACK;
	enter.registers.rsp = (uintptr_t)stack + sizeof(stack);
	do {
		long result = SYS_ioctl;

		asm volatile("mov %%rsp, %%rbx; syscall; xchg %%rsp, %%rbx"
			     : "+a"(result), "=&b"(rsp)
			     : "D"((long)device), "S"((long)NESTEDSGX_IOC_ENTER), "d"(&enter)
			     : "rcx", "r11", "memory");
		CHECK(result == 0);
	} while (enter.outcome.exit == NESTEDSGX_EXIT_INTERRUPT);
	CHECK(enter.outcome.exit == NESTEDSGX_EXIT_EEXIT);
	CHECK(rsp == (uintptr_t)stack + sizeof(stack));
}

/* It leaves the only SSA frame full, so nothing enters afterwards. */
static void an_exception_is_an_outcome(void)
{
	void *nothing = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct nestedsgx_ioc_enter enter = eenter(nothing);

	run(&enter);
	CHECK(enter.outcome.exit == NESTEDSGX_EXIT_EXCEPTION && enter.registers.rax == ERESUME);
	CHECK(enter.outcome.vector == PAGE_FAULT && enter.outcome.address == (uintptr_t)nothing);

	enter = eenter(&exchange);
	run(&enter);
	CHECK(enter.outcome.exit == NESTEDSGX_EXIT_FAULT);
}

static void write_quote(const char *path)
{
	static uint8_t quote[BARE_QUOTE_SIZE];
	struct nestedsgx_ioc_quote request = {
		.report = (uintptr_t)exchange.report,
		.quote = (uintptr_t)quote,
	};
	FILE *file = fopen(path, "wb");

	FAILS(ioctl(device, NESTEDSGX_IOC_QUOTE, &request), ERANGE);
	CHECK(request.quote_size == sizeof(quote));
	CHECK(ioctl(device, NESTEDSGX_IOC_QUOTE, &request) == 0);
	CHECK(file && fwrite(quote, sizeof(quote), 1, file) == 1 && fclose(file) == 0);

	exchange.report[0] ^= 1;
	FAILS(ioctl(device, NESTEDSGX_IOC_QUOTE, &request), EBADMSG);
}

int main(int argc, char **argv)
{
	struct nestedsgx_ioc_target_info target = { .target_info = (uintptr_t)exchange.target_info };
	struct nestedsgx_ioc_status before, after;

	CHECK(argc == 4);
	device = open("/dev/nestedsgx", O_RDONLY);
	CHECK(ioctl(device, NESTEDSGX_IOC_STATUS, &before) == 0);
	CHECK(before.driver.ioctl_version >= NESTEDSGX_IOCTL_VERSION && before.driver.vmpl == 2);
	CHECK(before.monitor.protocol_version >= NESTEDSGX_PROTOCOL_VERSION);

	load(argv[1], argv[2]);
	CHECK(ioctl(device, NESTEDSGX_IOC_TARGET_INFO, &target) == 0);
	print_seal_key("mrenclave", BY_MRENCLAVE);
	print_seal_key("mrsigner", BY_MRSIGNER);
	the_stack_follows_the_enclaves();

	CHECK(ioctl(device, NESTEDSGX_IOC_STATUS, &after) == 0);
	CHECK(after.monitor.enclaves == before.monitor.enclaves + 1);
	CHECK(after.monitor.pages_added == before.monitor.pages_added + PAGES);
	CHECK(after.monitor.eexits == before.monitor.eexits + 3);
	CHECK(after.monitor.ereports == before.monitor.ereports + 3);
	CHECK(after.driver.ioctl_entries >= before.driver.ioctl_entries + 3);

	an_exception_is_an_outcome();
	CHECK(ioctl(device, NESTEDSGX_IOC_REFRESH) == 0);
	write_quote(argv[3]);
	return fflush(stdout) != 0;
}
