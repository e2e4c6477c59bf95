// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/io.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "raw.h"

#define GHCB_PAGE_STATE	0x014
#define GHCB_SHARED	(2UL << 52)
#define HOST_PORT	0xe4

static int device_fd = -1;
static struct frame pool;

static struct bad_kernel_addresses addresses(void)
{
	struct bad_kernel_addresses found;

	CHECK(ioctl(device_fd, BAD_KERNEL_ADDRESSES, &found) == 0);
	return found;
}

/* Each case is a process, and gets here before it starts a thread. */
int device(void)
{
	if (device_fd < 0) {
		pin_to_cpu(0);
		device_fd = open("/dev/bad-kernel", O_RDWR);
		CHECK(device_fd >= 0);
		pool.address = addresses().pool;
		pool.words = mmap(NULL, BAD_KERNEL_POOL_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
				  device_fd, 0);
		CHECK(pool.words != MAP_FAILED);
	}
	return device_fd;
}

struct frame new_frame(void)
{
	/* The first stays valid, since Linux may read a word past the end of the page before. */
	static _Atomic size_t used = PAGE;
	size_t offset = (used += PAGE) - PAGE;

	device();
	COMPARE(offset, <, BAD_KERNEL_POOL_SIZE);
	return (struct frame){ pool.address + offset, pool.words + offset / 8 };
}

struct frame frame_with(const void *bytes, size_t size)
{
	struct frame frame = new_frame();

	memcpy((void *)frame.words, bytes, size);
	return frame;
}

struct frame new_vmsa(void)
{
	struct frame vmsa = new_frame();

	((volatile uint8_t *)vmsa.words)[VMSA_VMPL] = 2;
	vmsa.words[VMSA_EFER / 8] = 1 << 12;		/* SVME */
	vmsa.words[VMSA_FEATURES / 8] = 1;		/* SNP */
	return vmsa;
}

uint64_t calling_area(void)
{
	device();
	return addresses().calling_area;
}

struct bad_kernel_exit vmgexit(struct bad_kernel_exit exit)
{
	CHECK(ioctl(device(), BAD_KERNEL_EXIT, &exit) == 0);
	return exit;
}

void share(uint64_t address)
{
	struct bad_kernel_exit exit = { .ghcb_msr = GHCB_SHARED | address | GHCB_PAGE_STATE };

	EQUAL(vmgexit(exit).ghcb_msr, GHCB_PAGE_STATE + 1);
}

uint32_t svsm(uint64_t rax, uint64_t rcx, uint64_t rdx, uint64_t r8)
{
	struct bad_kernel_exit exit;

	do
		exit = vmgexit((struct bad_kernel_exit){ GHCB_RUN_VMPL0, 1, rax, rcx, rdx, r8 });
	while (exit.call_pending);
	return exit.rax;
}

uint32_t pvalidate(uint64_t entry)
{
	uint64_t list[] = { 1, entry };

	return svsm(PVALIDATE, list_of(list, sizeof(list)).address, 0, 0);
}

uint32_t create_vcpu(uint64_t vmsa, uint64_t area)
{
	return svsm(CREATE_VCPU, vmsa, area, SPARE_APIC_ID);
}

static struct frame refill(struct frame *frame, const void *bytes, size_t size)
{
	if (!frame->address)
		*frame = new_frame();
	memcpy((void *)frame->words, bytes, size);
	return *frame;
}

struct frame list_of(const void *entries, size_t size)
{
	static _Thread_local struct frame list;

	return refill(&list, entries, size);
}

long ending_of(const struct nestedsgx_head *head)
{
	return ENDING(head->status, head->sgx_error, head->detail);
}

long sgx_call(uint64_t rax, void *block, size_t size, bool to_the_end)
{
	static _Thread_local struct frame frame;
	struct nestedsgx_head *head = block;

	*head = (struct nestedsgx_head){ .size = size };
	refill(&frame, block, size);
	do {
		EQUAL(svsm(rax, frame.address, 0, 0), 0);
		memcpy(block, (void *)frame.words, size);
	} while (to_the_end && head->status == NESTEDSGX_STATUS_UNFINISHED);
	return ending_of(head);
}

struct nestedsgx_monitor_status monitor(void)
{
	struct nestedsgx_query query = {};

	EQUAL(SGX(QUERY, &query), OK);
	return query.monitor;
}

uint64_t epc_address(uint32_t page)
{
	return monitor().epc_base + page * PAGE;
}

uint32_t host(const char *format, ...)
{
	static bool allowed;
	va_list arguments;
	uint32_t count;
	char line[64];

	CHECK(allowed || ioperm(HOST_PORT, 4, 1) == 0);
	allowed = true;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	for (const char *byte = line; *byte; byte++)
		outb(*byte, HOST_PORT);
	outb('\n', HOST_PORT);
	count = inl(HOST_PORT);
	if (count == UINT32_MAX)
		fail_at(__FILE__, __LINE__, "the host does not take \"%s\"", line);
	return count;
}
