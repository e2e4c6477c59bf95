// SPDX-License-Identifier: MIT
/* Taking away, or borrowing, what an enclave is using. */
#include "victim.h"

CASE(no_page_can_be_removed_from_a_running_enclave)
{
	struct victim victim = victim_start(0);
	struct worker *worker = worker_start(&victim);

	for (int page = 0; page < PAGES; page++)
		EQUAL(eremove(&victim, victim.pages[page]), SGX_ERROR(ENCLAVE_ACT, HAS_SPACES));
	EQUAL(eremove(&victim, victim.secs_page), SGX_ERROR(CHILD_PRESENT, HAS_PAGES));

	/* Not being mapped is not enough. */
	unmap(&victim, AT(SCRATCH));
	EQUAL(eremove(&victim, victim.pages[SCRATCH]), SGX_ERROR(ENCLAVE_ACT, HAS_SPACES));
	worker_finish(worker);
	victim_finish(&victim);
}

CASE(an_address_space_outlives_the_thread_that_runs_on_it)
{
	struct victim victim = victim_start(0);
	struct nestedsgx_destroy_space destroy = { .space = victim.space };
	struct worker *worker = worker_capture(&victim);

	EQUAL(SGX_ONCE(DESTROY_SPACE, &destroy), STATUS(UNFINISHED));
	worker_await_progress(worker);
	worker_finish(worker);
	victim_finish(&victim);
}

CASE(a_busy_tcs_cannot_be_entered_from_any_address_space)
{
	struct victim victim = victim_start(0), second = victim;
	struct worker *worker;

	victim_open(&second);
	worker = worker_capture(&victim);
	for (int i = 0; i < 4; i++) {
		struct nestedsgx_enter entry =
			entry_of(i & 1 ? &second : &victim, WORKER_TCS, do_store, AT(VAULT), 0);

		entry.registers.rax = i & 2 ? ERESUME : EENTER;
		EQUAL(enter(&entry), NESTEDSGX_EXIT_FAULT);
		EQUAL(entry.head.detail, NESTEDSGX_DETAIL_TCS_BUSY);
	}
	worker_finish(worker);
	EQUAL(SGX(DESTROY_SPACE, &(struct nestedsgx_destroy_space){ .space = second.space }), OK);
	victim_finish(&victim);
}

/* The thief has the same code at the same addresses, so only ownership is in its way. */
CASE(another_enclave_cannot_borrow_a_page)
{
	struct victim victim = victim_start(0), thief = victim_start(ATTRIBUTE_DEBUG);
	struct worker *worker = worker_start(&victim);
	struct nestedsgx_enter entry = entry_of(&thief, TCS, do_load, AT(VAULT), 0);

	unmap(&thief, AT(VAULT));
	EQUAL(map_epc(&thief, AT(VAULT), victim.pages[VAULT]), INVALID(PAGE_OWNER));
	EQUAL(map_epc(&thief, WINDOW, victim.pages[VAULT]), INVALID(PAGE_OWNER));
	EQUAL(eremove(&thief, victim.pages[VAULT]), INVALID(PAGE_OWNER));
	entry.tcs_page = victim.pages[TCS];
	EQUAL(enter(&entry), NESTEDSGX_EXIT_FAULT);
	EQUAL(entry.head.detail, NESTEDSGX_DETAIL_PAGE_OWNER);
	victim_destroy(&thief);
	worker_finish(worker);
	victim_finish(&victim);
}

CASE(an_enclaves_memory_cannot_be_rearranged)
{
	struct victim victim = victim_start(0);
	struct nestedsgx_map_entry code = guest_entry(WINDOW, new_frame().address);
	struct nestedsgx_enter store = entry_of(&victim, TCS, do_store, AT(CODE), 0);
	struct nestedsgx_enter load = entry_of(&victim, WORKER_TCS, do_load, AT(TCS), 0);

	unmap(&victim, AT(VAULT));
	EQUAL(map_guest(&victim, AT(VAULT), code.frame), INVALID(MAP_INSIDE_ENCLAVE));
	EQUAL(map_epc(&victim, AT(VAULT), victim.pages[SCRATCH]), INVALID(PAGE_ADDRESS));
	EQUAL(map_epc(&victim, WINDOW, victim.pages[VAULT]), INVALID(PAGE_ADDRESS));
	EQUAL(map_epc(&victim, 0, victim.secs_page), INVALID(PAGE_TYPE));
	code.access |= NESTEDSGX_ACCESS_EXECUTE;
	EQUAL(map_entry(&victim, code), INVALID(MAP_ACCESS));
	EQUAL(map_epc(&victim, AT(VAULT), victim.pages[VAULT]), OK);

	/* Every page was mapped with all rights, which gave neither of these. */
	expect_exception(&store, VECTOR_PF);
	expect_exception(&load, VECTOR_PF);
	victim_finish(&victim);
}

CASE(old_handles_do_not_reach_the_enclave_that_took_their_place)
{
	struct victim old = victim_start(0), victim;
	struct nestedsgx_enter entry = entry_of(&old, TCS, do_load, AT(VAULT), 0);

	victim_finish(&old);
	victim = victim_start(0);
	entry.tcs_page = victim.pages[TCS];
	EQUAL(SGX(ENTER, &entry), STATUS(BAD_HANDLE));
	EQUAL(map_epc(&old, AT(VAULT), victim.pages[VAULT]), STATUS(BAD_HANDLE));
	EQUAL(eremove(&old, victim.pages[VAULT]), STATUS(BAD_HANDLE));
	victim_finish(&victim);
}
