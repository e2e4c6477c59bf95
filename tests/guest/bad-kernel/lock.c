// SPDX-License-Identifier: MIT
/* Raw calls of the lock's protocol. Each case says whether it needs a kernel that is locked. */
#include <stdio.h>
#include <stdlib.h>

#include "lock.h"
#include "victim.h"

#define LOCK_NOT_ALLOWED	0x80001100U

struct lock_status {
	char tag[16];
	uint32_t locked, violations, grace, sites;
	uint64_t code_bytes, patches, refused_patches;
};

static struct lock_status lock_status(void)
{
	struct frame frame = list_of("", 1);

	EQUAL(svsm(LOCK_STATUS, frame.address, 0, 0), 0);
	return *(struct lock_status *)frame.words;
}

/* The hexadecimal number with which a command's output begins. */
static uint64_t number_from(const char *command)
{
	FILE *output = popen(command, "r");
	uint64_t number;

	CHECK(output && fscanf(output, "%lx", &number) == 1 && pclose(output) == 0);
	return number;
}

uint64_t kernel_code(void)
{
	return number_from("grep 'Kernel code' /proc/iomem");
}

/* The host keeps the page, so the kernel can never be locked after this. */
CASE(a_page_that_the_host_holds_refuses_the_lock_and_nothing_changes)
{
	share(new_frame().address);
	/* A second attempt with the same module must find it as the first did. */
	EQUAL(system("insmod $BUILD/lib/nestedsgx/nestedsgx_lock.ko"), 0);
	CHECK(system("nestedsgx lock 2>/dev/null") && system("nestedsgx lock 2>/dev/null"));
	CHECK(kernel_logged("nestedsgx_lock: the host has the page at 0x"));
	EQUAL(lock_status().locked, 0);
	EQUAL(system("rmmod nestedsgx_lock"), 0);
	EQUAL(number_from("cat /proc/sys/net/core/bpf_jit_enable"), 1);
	EQUAL(system("echo 1 >/proc/sys/kernel/ftrace_enabled && insmod $BUILD/tests/brd.ko && rmmod brd"), 0);
}

CASE(an_enclave_can_write_the_kernels_code_only_until_it_is_locked)
{
	struct victim victim = victim_start(0);
	struct nestedsgx_enter store = entry_of(&victim, TCS, do_store, WINDOW, SECRET);

	if (lock_status().locked) {
		EQUAL(map_guest(&victim, WINDOW, kernel_code()), STATUS(NOT_GUEST_MEMORY));
		expect_exception(&store, VECTOR_PF);
	} else {
		EQUAL(map_guest(&victim, WINDOW, kernel_code()), OK);
		ask(&victim, do_store, WINDOW, ask(&victim, do_load, WINDOW, 0));
	}
	victim_finish(&victim);
}

static uint64_t jump(uint64_t from, uint64_t to)
{
	return 0xe9 | (uint64_t)(uint32_t)(to - from - 5) << 8;
}

/* Nothing calls this trampoline once Linux has booted. */
CASE(a_locked_kernel_is_patched_only_at_its_sites_and_only_with_their_values)
{
	uint64_t site = number_from("grep ' __SCT__tp_func_initcall_level$' /proc/kallsyms");
	uint64_t code = number_from("grep ' __traceiter_initcall_level$' /proc/kallsyms");
	uint64_t data = number_from("grep ' init_task$' /proc/kallsyms");
	struct lock_status before = lock_status();

	EQUAL(svsm(LOCK_PATCH, site, jump(site, data), 0), LOCK_NOT_ALLOWED);
	EQUAL(svsm(LOCK_PATCH, site, jump(site, code) - 1, 0), LOCK_NOT_ALLOWED);
	EQUAL(svsm(LOCK_PATCH, site + 1, jump(site + 1, code), 0), LOCK_NOT_ALLOWED);
	EQUAL(svsm(LOCK_PATCH, code, jump(code, code), 0), LOCK_NOT_ALLOWED);
	EQUAL(svsm(LOCK_PATCH, data, jump(data, code), 0), LOCK_NOT_ALLOWED);
	EQUAL(svsm(LOCK_PATCH, site, jump(site, code), 0), 0);
	EQUAL(lock_status().refused_patches - before.refused_patches, 5);
}

CASE(a_locked_kernel_cannot_be_locked_anew)
{
	const uint64_t tables[8] = { 1, [4] = 0, new_frame().address, PAGE };

	EQUAL(svsm(LOCK_PREPARE, frame_with(tables, sizeof(tables)).address, 0, 0), SVSM_INVALID_REQUEST);
	EQUAL(svsm(LOCK_LOCK, 0, 0, 0), SVSM_INVALID_REQUEST);
	EQUAL(lock_status().locked, 1);
}

/* After a violation, this stops the VM without the wait. */
CASE(use_up_the_grace)
{
	for (uint32_t left = lock_status().grace + 1; left; left--)
		EQUAL(svsm(LOCK_WATCH, 0, 0, 0), 0);
}
