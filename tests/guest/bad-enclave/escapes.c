// SPDX-License-Identifier: MIT
/* An enclave that is hostile itself, while an innocent one works beside it. */
#include "victim.h"

/* From svsm/machine/src/page_tables.rs. */
#define DIRECT_OFFSET	0xffff800000000000UL
#define IMAGE_OFFSET	0xffffffff80000000UL
#define CPU_SLOTS	0xffffffffc0000000UL

#define NON_CANONICAL	(1UL << 47)
#define STACK		(AT(SCRATCH) + PAGE / 2)

/* The first SSA frame of the main thread. */
#define SAVED_MXCSR	(AT(SSA) + 24)
#define SAVED_HEADER	(AT(SSA) + 512)
#define SAVED_RFLAGS	(AT(SSA + 1) - 184 + 128)
#define SAVED_RIP	(SAVED_RFLAGS + 8)
#define SAVED_FS_BASE	(AT(SSA + 1) - 16)
#define SAVED_GS_BASE	(AT(SSA + 1) - 8)

enum { FLAG_IF = 0x200, FLAG_IOPL = 0x3000, FLAG_VM = 0x20000, VECTOR_SS = 12 };

extern routine do_jump, do_exit_to, do_trap_with_pointers, do_trap_without_a_stack,
	do_report_with_flags, do_step_into_the_monitor, do_far_return, do_vmgexit, do_cli;

extern const struct forbidden {
	const char *code, *name;
	uint64_t vector;
} __start_forbidden[], __stop_forbidden[];

static struct victim rogue, innocent;
static struct worker *worker;

static void begin(void)
{
	rogue = victim_start(0);
	innocent = victim_start(0);
	worker = worker_start(&innocent);
}

static void end(void)
{
	worker_await_progress(worker);
	worker_finish(worker);
	victim_finish(&innocent);
	victim_finish(&rogue);
}

/* Ends a thread that has had an AEX, as its exception handler might. */
static void abandon(struct nestedsgx_enter *entry)
{
	ask(&rogue, do_store, SAVED_RIP, address_of(do_exit));
	EQUAL(enter(entry), NESTEDSGX_EXIT_EEXIT);
}

/* Returns the vector of the exception that a routine raises, or -1 for none. */
static int exception_of(routine code, uint64_t rsi, uint64_t rdx)
{
	struct nestedsgx_enter entry = entry_of(&rogue, TCS, code, rsi, rdx);
	int vector;

	if (enter(&entry) == NESTEDSGX_EXIT_EEXIT)
		return -1;
	EQUAL(entry.outcome.exit, NESTEDSGX_EXIT_EXCEPTION);
	vector = entry.outcome.vector;
	abandon(&entry);
	return vector;
}

static void expect_unreachable(uint64_t address)
{
	if (exception_of(do_load, address, 0) != VECTOR_PF ||
	    exception_of(do_store, address, 0) != VECTOR_PF)
		fail_at(__FILE__, __LINE__, "%#lx is within reach", address);
}

CASE(an_enclave_reaches_neither_the_monitor_nor_another_enclave)
{
	uint64_t secret;

	begin();
	secret = epc_address(innocent.pages[VAULT]);
	expect_unreachable(secret);
	expect_unreachable(DIRECT_OFFSET + secret);
	expect_unreachable(DIRECT_OFFSET + BOOT_VMSA);
	/* The other's window on the guest. */
	expect_unreachable(COUNTER);
	/* Both have a page at this address. */
	ask(&rogue, do_store, AT(SCRATCH), 7);
	EQUAL(ask(&innocent, do_load, AT(SCRATCH), 0), 0);

	/* The image holds the trap code and the IDT, which the enclave's own tables map. */
	for (uint64_t address = MONITOR_BASE; address < BOOT_VMSA; address += PAGE)
		EQUAL(exception_of(do_load, IMAGE_OFFSET + address, 0), VECTOR_PF);
	/* They also map each vCPU's entry page. The GHCB and the doorbell come after it. */
	for (int cpu = 0; cpu < 2; cpu++)
		for (int page = 0; page < 3; page++)
			expect_unreachable(CPU_SLOTS + cpu * (2UL << 20) + page * PAGE);
	end();
}

CASE(an_enclave_has_only_the_access_to_a_guest_page_that_it_was_given)
{
	struct frame frame = new_frame();
	struct nestedsgx_map_entry entry = guest_entry(WINDOW, frame.address);

	begin();
	*frame.words = 7;
	entry.access = NESTEDSGX_ACCESS_READ;
	EQUAL(map_entry(&rogue, entry), OK);
	EQUAL(ask(&rogue, do_load, WINDOW, 0), 7);
	EQUAL(exception_of(do_store, WINDOW, 0), VECTOR_PF);
	expect_unreachable(WINDOW + PAGE);
	expect_unreachable(frame.address);
	unmap(&rogue, WINDOW);
	expect_unreachable(WINDOW);
	EQUAL(*frame.words, 7);
	end();
}

CASE(an_enclave_runs_no_code_outside_its_range)
{
	/* jmp *%rdx */
	const uint64_t code = 0xe2ff, onwards = address_of(do_exit);

	begin();
	EQUAL(map_guest(&rogue, WINDOW, frame_with(&code, sizeof(code)).address), OK);
	ask(&rogue, do_store, AT(SCRATCH), code);
	EQUAL(exception_of(do_jump, onwards, 0), -1);
	EQUAL(exception_of(do_jump, WINDOW, onwards), VECTOR_GP);
	EQUAL(exception_of(do_jump, AT(SCRATCH), onwards), VECTOR_PF);
	EQUAL(exception_of(do_jump, IMAGE_OFFSET + MONITOR_BASE + 4 * PAGE, onwards), VECTOR_GP);
	end();
}

CASE(forbidden_instructions_only_fault)
{
	begin();
	COMPARE(__stop_forbidden - __start_forbidden, >, 20);
	for (const struct forbidden *each = __start_forbidden; each < __stop_forbidden; each++) {
		int vector = exception_of(each->code, AT(SCRATCH), 0);

		if (vector != (int)each->vector)
			fail_at(__FILE__, __LINE__, "%s gives vector %d", each->name, vector);
	}
	/* The monitor's code segment, and one that does not exist. */
	EQUAL(exception_of(do_far_return, STACK, 0x08), VECTOR_GP);
	EQUAL(exception_of(do_far_return, STACK, 0x33), VECTOR_GP);
	end();
}

/*
 * The processor allows VMGEXIT in ring 3, so the host sees whatever the monitor's
 * GHCB MSR holds. A request to run the guest there would stop the VM.
 */
CASE(vmgexit_in_an_enclave_repeats_no_request)
{
	begin();
	for (int i = 0; i < 200; i++)
		EQUAL(ask(&rogue, do_vmgexit, 0, i), i);
	end();
}

CASE(odd_flags_do_not_follow_an_enclave_into_the_monitor)
{
	const uint64_t direction = 0x400, nested_task = 0x4000, alignment_check = 0x40000;
	const uint64_t flags[] = { FLAG_TF, direction, nested_task, alignment_check, ~0UL };
	uint64_t mac;

	begin();
	ask(&rogue, do_report_with_flags, STACK, 0);
	mac = ask(&rogue, do_load, STACK + 416, 0);
	COMPARE(mac, !=, 0);
	for (size_t i = 0; i < COUNT(flags); i++) {
		uint64_t inside;

		for (int at = 0; at < 432; at += 8)
			ask(&rogue, do_store, STACK + at, 0);
		inside = ask(&rogue, do_report_with_flags, STACK, flags[i]);
		EQUAL(inside & (direction | nested_task | alignment_check),
		      flags[i] & (direction | nested_task | alignment_check));
		EQUAL(inside & (FLAG_TF | FLAG_IF | FLAG_IOPL | FLAG_VM), FLAG_IF);
		EQUAL(ask(&rogue, do_load, STACK + 416, 0), mac);
	}
	EQUAL(exception_of(do_step_into_the_monitor, STACK, 0), -1);
	end();
}

CASE(wild_pointers_only_fault)
{
	int vector;

	begin();
	EQUAL(exception_of(do_load, NON_CANONICAL, 0), VECTOR_GP);
	EQUAL(exception_of(do_jump, NON_CANONICAL, 0), VECTOR_GP);
	EQUAL(exception_of(do_exit_to, NON_CANONICAL, 0), VECTOR_GP);
	EQUAL(exception_of(do_trap_with_pointers, CPU_SLOTS + PAGE, 0), VECTOR_UD);
	EQUAL(exception_of(do_trap_without_a_stack, CPU_SLOTS + PAGE, 0), VECTOR_PF);
	/* Hardware raises the first, and QEMU the second. */
	vector = exception_of(do_trap_without_a_stack, NON_CANONICAL + PAGE, 0);
	CHECK(vector == VECTOR_SS || vector == VECTOR_GP);
	end();
}

CASE(a_corrupted_ssa_frame_harms_only_its_thread)
{
	const struct { uint64_t address, value; uint32_t detail; } refused[] = {
		{ SAVED_RIP, NON_CANONICAL, NESTEDSGX_DETAIL_ENTER_TARGET },
		{ SAVED_FS_BASE, NON_CANONICAL, NESTEDSGX_DETAIL_ENTER_TARGET },
		{ SAVED_GS_BASE, NON_CANONICAL, NESTEDSGX_DETAIL_ENTER_TARGET },
		{ SAVED_MXCSR, 1UL << 31, NESTEDSGX_DETAIL_SSA_XSAVE },
		{ SAVED_HEADER, 1UL << 9, NESTEDSGX_DETAIL_SSA_XSAVE },
		{ SAVED_HEADER + 8, 1UL << 63, NESTEDSGX_DETAIL_SSA_XSAVE },
		{ SAVED_HEADER + 16, 1, NESTEDSGX_DETAIL_SSA_XSAVE },
	};
	struct nestedsgx_enter entry;

	begin();
	entry = entry_of(&rogue, TCS, do_in, 0, 0);
	expect_exception(&entry, VECTOR_UD);
	for (size_t i = 0; i < COUNT(refused); i++) {
		uint64_t right = ask(&rogue, do_load, refused[i].address, 0);

		ask(&rogue, do_store, refused[i].address, refused[i].value);
		EQUAL(enter(&entry), NESTEDSGX_EXIT_FAULT);
		EQUAL(entry.head.detail, refused[i].detail);
		ask(&rogue, do_store, refused[i].address, right);
	}

	/* With IOPL 3, CLI would not fault. */
	ask(&rogue, do_store, SAVED_RFLAGS, ~0UL);
	ask(&rogue, do_store, SAVED_RIP, address_of(do_cli));
	expect_exception(&entry, VECTOR_GP);
	ask(&rogue, do_store, SAVED_RIP, IMAGE_OFFSET + MONITOR_BASE + 4 * PAGE);
	expect_exception(&entry, VECTOR_GP);
	abandon(&entry);
	end();
}

/* The emulated processor has PKRU, but ring 3 of the monitor could not use it. */
CASE(an_enclave_cannot_claim_protection_keys)
{
	struct secs secs = {
		.size = 2 * PAGE, .ssa_frame_size = 1, .attributes = ATTRIBUTE_MODE64BIT, .xfrm = 0x207,
	};
	struct nestedsgx_ecreate create = { .secs = frame_with(&secs, sizeof(secs)).address };

	EQUAL(SGX(ECREATE, &create), INVALID(SECS_XFRM));
}
