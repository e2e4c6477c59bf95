// SPDX-License-Identifier: MIT
/* Eviction, SGX2 and debugging: the calls that change or read a running enclave's pages. */
#include <string.h>

#include "victim.h"

#define BAD_MAC	SGX_ERROR(MAC_COMPARE_FAIL, PAGE_MAC)

/* A page as the kernel keeps it while it is evicted. */
struct copy {
	struct nestedsgx_paging_entry entry;
	volatile uint64_t *content;
};

static struct copy new_copy(uint32_t page, uint32_t versions, uint32_t slot)
{
	struct frame frame = new_frame();

	return (struct copy){
		{ .content = frame.address, .page = page, .version_page = versions, .version_slot = slot },
		frame.words,
	};
}

static long move(uint64_t rax, const struct victim *victim, struct copy *copy)
{
	struct frame list = list_of(&copy->entry, sizeof(copy->entry));
	struct nestedsgx_paging request = { .enclave = victim->handle, .list = list.address, .count = 1 };
	long result = sgx_call(rax, &request, sizeof(request), true);

	memcpy(&copy->entry, (void *)list.words, sizeof(copy->entry));
	return result;
}

static long ewb(const struct victim *victim, struct copy *copy)
{
	return move(SGX_RAX(EWB), victim, copy);
}

static long eldu(const struct victim *victim, struct copy copy)
{
	return move(SGX_RAX(ELDU), victim, &copy);
}

static struct copy evict(const struct victim *victim, int page, uint32_t versions, uint32_t slot)
{
	struct copy copy = new_copy(victim->pages[page], versions, slot);

	block_and_track(victim, victim->pages[page]);
	EQUAL(ewb(victim, &copy), OK);
	return copy;
}

static void restore(struct victim *victim, int page, struct copy copy)
{
	EQUAL(move(SGX_RAX(ELDU), victim, &copy), OK);
	victim->pages[page] = copy.entry.page;
	EQUAL(map_epc(victim, AT(page), copy.entry.page), OK);
}

static long modify(uint64_t rax, const struct victim *victim, int page, uint64_t flags)
{
	struct nestedsgx_modify request = {
		.enclave = victim->handle,
		.secinfo = { flags },
		.list = list_of(&victim->pages[page], sizeof(uint32_t)).address,
		.count = 1,
	};

	return sgx_call(rax, &request, sizeof(request), true);
}

static long trim(const struct victim *victim, int page)
{
	return modify(SGX_RAX(EMODT), victim, page, SECINFO_TRIM);
}

static long track_once(const struct victim *victim, int page)
{
	struct nestedsgx_page_list list = page_list(victim, victim->pages[page]);

	return SGX_ONCE(ETRACK, &list);
}

CASE(a_page_is_evicted_only_once_no_tlb_holds_it)
{
	struct victim victim = victim_start(0);
	uint32_t versions = epa(&victim);
	struct copy copy = new_copy(victim.pages[VAULT], versions, 0);
	struct worker *worker = worker_capture(&victim);

	EQUAL(ewb(&victim, &copy), SGX_ERROR(PAGE_NOT_BLOCKED, PAGE_NOT_BLOCKED));
	eblock(&victim, victim.pages[VAULT]);
	EQUAL(ewb(&victim, &copy), SGX_ERROR(NOT_TRACKED, PAGE_UNTRACKED));

	host("+dropped-ipis");
	EQUAL(track_once(&victim, VAULT), STATUS(UNFINISHED));
	EQUAL(track_once(&victim, VAULT), STATUS(UNFINISHED));
	worker_await_progress(worker);
	EQUAL(ewb(&victim, &copy), SGX_ERROR(NOT_TRACKED, PAGE_UNTRACKED));
	EQUAL(host("-dropped-ipis"), 2);

	/* A worker that could still read the page would now add zeros, and end with a wrong sum. */
	etrack(&victim, victim.pages[VAULT]);
	EQUAL(ewb(&victim, &copy), OK);
	while (!worker->page_faults)
		continue;
	restore(&victim, VAULT, copy);
	worker_finish(worker);
	EQUAL(eremove(&victim, versions), OK);
	victim_finish(&victim);
}

CASE(a_tcs_or_an_ssa_frame_in_use_cannot_be_evicted)
{
	const int pages[] = { WORKER_TCS, WORKER_SSA };
	struct victim victim = victim_start(0);
	uint32_t versions = epa(&victim);
	struct worker *worker = worker_capture(&victim);

	for (size_t i = 0; i < COUNT(pages); i++) {
		struct copy copy = new_copy(victim.pages[pages[i]], versions, 0);

		eblock(&victim, victim.pages[pages[i]]);
		EQUAL(track_once(&victim, pages[i]), STATUS(UNFINISHED));
		EQUAL(ewb(&victim, &copy), SGX_ERROR(NOT_TRACKED, PAGE_UNTRACKED));
		worker_await_progress(worker);
	}
	worker_finish(worker);
	for (size_t i = 0; i < COUNT(pages); i++) {
		struct copy copy = new_copy(victim.pages[pages[i]], versions, i);

		etrack(&victim, victim.pages[pages[i]]);
		EQUAL(ewb(&victim, &copy), OK);
		restore(&victim, pages[i], copy);
	}
	EQUAL(eremove(&victim, versions), OK);
	victim_finish(&victim);
}

CASE(a_tcs_or_an_ssa_frame_in_use_cannot_be_trimmed_away)
{
	const int pages[] = { WORKER_TCS, WORKER_SSA };
	const uint64_t trimmed = SECINFO_TRIM | SECINFO_MODIFIED;
	struct victim victim = victim_start(0);
	struct worker *worker = worker_capture(&victim);

	for (size_t i = 0; i < COUNT(pages); i++) {
		uint32_t page = victim.pages[pages[i]];

		EQUAL(trim(&victim, pages[i]), OK);
		EQUAL(track_once(&victim, pages[i]), STATUS(UNFINISHED));
		EQUAL(eaccept(&victim, AT(pages[i]), page, trimmed), NESTEDSGX_SGX_ERROR_NOT_TRACKED);
		EQUAL(eremove(&victim, page), SGX_ERROR(ENCLAVE_ACT, HAS_SPACES));
		worker_await_progress(worker);
	}
	worker_finish(worker);
	for (size_t i = 0; i < COUNT(pages); i++) {
		uint32_t page = victim.pages[pages[i]];

		etrack(&victim, page);
		/* It still takes the enclave's consent. */
		EQUAL(eremove(&victim, page), SGX_ERROR(ENCLAVE_ACT, HAS_SPACES));
		EQUAL(eaccept(&victim, AT(pages[i]), page, trimmed), 0);
		EQUAL(eremove(&victim, page), OK);
		victim.pages[pages[i]] = NESTEDSGX_NO_PAGE;
	}
	victim_finish(&victim);
}

CASE(a_page_that_the_enclave_has_not_accepted_replaces_none)
{
	struct victim victim = victim_start(0);
	struct nestedsgx_enter load = entry_of(&victim, WORKER_TCS, do_load, AT(VAULT), 0);
	uint32_t zeros = eaug(&victim, AT(VAULT));

	unmap(&victim, AT(VAULT));
	EQUAL(map_epc(&victim, AT(VAULT), zeros), OK);
	load.fault_page = zeros;
	expect_exception(&load, VECTOR_PF);
	CHECK(load.outcome.error_code & PF_SGX);

	EQUAL(map_epc(&victim, AT(VAULT), victim.pages[VAULT]), OK);
	EQUAL(enter(&load), NESTEDSGX_EXIT_EEXIT);
	EQUAL(load.registers.rdx, SECRET);
}

CASE(an_evicted_page_is_encrypted_and_loads_only_unchanged)
{
	struct victim victim = victim_start(0);
	uint32_t versions = epa(&victim);
	struct copy copy = evict(&victim, VAULT, versions, 0), changed;

	/* In the clear, it is the secret and zeros. */
	for (size_t i = 0; i < PAGE / 8; i++)
		CHECK(copy.content[i] != SECRET && copy.content[i] != 0);

	for (size_t i = 0; i < PAGE / 8; i += PAGE / 8 - 1) {
		copy.content[i] ^= 1;
		EQUAL(eldu(&victim, copy), BAD_MAC);
		copy.content[i] ^= 1;
	}
	changed = copy;
	changed.entry.pcmd.mac[1] ^= 1;
	EQUAL(eldu(&victim, changed), BAD_MAC);
	changed = copy;
	changed.entry.pcmd.flags |= SECINFO_X;
	EQUAL(eldu(&victim, changed), BAD_MAC);
	changed = copy;
	changed.entry.pcmd.linear = AT(SCRATCH);
	EQUAL(eldu(&victim, changed), BAD_MAC);

	restore(&victim, VAULT, copy);
	EQUAL(eremove(&victim, versions), OK);
	victim_finish(&victim);
}

CASE(evicted_pages_cannot_be_swapped_within_an_enclave_or_between_two)
{
	struct victim victim = victim_start(0), thief = victim_start(ATTRIBUTE_DEBUG);
	uint32_t versions = epa(&victim), thiefs_versions = epa(&thief);
	struct copy vault = evict(&victim, VAULT, versions, 0);
	struct copy scratch = evict(&victim, SCRATCH, versions, 1), swapped = vault;

	swapped.entry.content = scratch.entry.content;
	EQUAL(eldu(&victim, swapped), BAD_MAC);
	swapped = scratch;
	swapped.entry.pcmd.linear = AT(VAULT);
	EQUAL(eldu(&victim, swapped), BAD_MAC);
	swapped.entry.version_slot = 0;
	EQUAL(eldu(&victim, swapped), BAD_MAC);

	EQUAL(eldu(&thief, vault), INVALID(VERSION_SLOT));
	evict(&thief, VAULT, thiefs_versions, 0);
	swapped = vault;
	swapped.entry.version_page = thiefs_versions;
	EQUAL(eldu(&thief, swapped), BAD_MAC);
	/* A page that the kernel can write is no version array. */
	swapped.entry.version_page = thief.pages[SCRATCH];
	EQUAL(eldu(&thief, swapped), INVALID(VERSION_SLOT));

	restore(&victim, VAULT, vault);
	restore(&victim, SCRATCH, scratch);
	EQUAL(eremove(&victim, versions), OK);
	victim_finish(&victim);
}

CASE(an_evicted_page_cannot_be_replayed)
{
	struct victim victim = victim_start(0);
	uint32_t versions = epa(&victim);
	struct copy old = evict(&victim, SCRATCH, versions, 0), latest, other;

	restore(&victim, SCRATCH, old);
	EQUAL(eldu(&victim, old), BAD_MAC);

	ask(&victim, do_increment, AT(SCRATCH), 0);
	latest = evict(&victim, SCRATCH, versions, 0);
	EQUAL(eldu(&victim, old), BAD_MAC);

	other = new_copy(victim.pages[WORKER_SSA], versions, 0);
	block_and_track(&victim, victim.pages[WORKER_SSA]);
	EQUAL(ewb(&victim, &other), SGX_ERROR(VA_SLOT_OCCUPIED, VERSION_OCCUPIED));

	restore(&victim, SCRATCH, latest);
	EQUAL(ask(&victim, do_load, AT(SCRATCH), 0), 1);
	EQUAL(eremove(&victim, versions), OK);
	victim_finish(&victim);
}

static struct nestedsgx_debug_access word_of(const struct victim *victim, uint32_t page,
					     struct frame data)
{
	return (struct nestedsgx_debug_access){
		.enclave = victim->handle,
		.data = data.address,
		.page = page,
		/* In a TCS, that is FLAGS. */
		.offset = page == victim->pages[WORKER_TCS] ? 8 : 0,
		.length = 8,
	};
}

CASE(a_production_enclave_cannot_be_debugged)
{
	const int pages[] = { CODE, VAULT, WORKER_TCS, WORKER_SSA };
	struct victim victim = victim_start(0), debug = victim_start(ATTRIBUTE_DEBUG);
	struct worker *worker = worker_start(&victim);
	struct frame data = new_frame();
	struct nestedsgx_debug_access access;

	*data.words = 1;
	for (size_t i = 0; i < COUNT(pages); i++) {
		access = word_of(&victim, victim.pages[pages[i]], data);
		EQUAL(SGX(EDBGRD, &access), INVALID(NOT_DEBUG));
		EQUAL(SGX(EDBGWR, &access), INVALID(NOT_DEBUG));
		access.enclave = debug.handle;
		EQUAL(SGX(EDBGRD, &access), INVALID(PAGE_OWNER));
		EQUAL(SGX(EDBGWR, &access), INVALID(PAGE_OWNER));
	}
	EQUAL(*data.words, 1);

	access = word_of(&debug, debug.pages[VAULT], data);
	EQUAL(SGX(EDBGRD, &access), OK);
	EQUAL(*data.words, SECRET);
	worker_finish(worker);
	victim_finish(&victim);
	victim_finish(&debug);
}

/* The next page of the EPC may be anybody's, and a SECS or a version array is the monitor's. */
CASE(debugging_reaches_nothing_but_the_debug_enclaves_own_memory)
{
	const struct { uint32_t offset, length; } ranges[] = {
		{ PAGE - 8, 16 }, { PAGE, 8 }, { 0, PAGE + 8 }, { -8U, 16 }, { 8, -8U },
	};
	struct victim debug = victim_start(ATTRIBUTE_DEBUG);
	const uint32_t monitors[] = { debug.secs_page, epa(&debug) };
	struct frame data = new_frame();
	struct nestedsgx_debug_access access = word_of(&debug, debug.pages[VAULT], data);

	for (size_t i = 0; i < COUNT(ranges); i++) {
		access.offset = ranges[i].offset;
		access.length = ranges[i].length;
		EQUAL(SGX(EDBGRD, &access), INVALID(DEBUG_RANGE));
		EQUAL(SGX(EDBGWR, &access), INVALID(DEBUG_RANGE));
	}
	for (size_t i = 0; i < COUNT(monitors); i++) {
		access = word_of(&debug, monitors[i], data);
		EQUAL(SGX(EDBGRD, &access), INVALID(PAGE_TYPE));
		EQUAL(SGX(EDBGWR, &access), INVALID(PAGE_TYPE));
	}
	EQUAL(eremove(&debug, monitors[1]), OK);
	victim_finish(&debug);
}

CASE(the_trap_flag_does_not_step_a_production_enclave)
{
	struct victim victim = victim_start(0);
	struct nestedsgx_enter entry = entry_of(&victim, TCS, do_increment, AT(SCRATCH), 0);

	entry.registers.rflags = FLAG_TF;
	EQUAL(enter(&entry), NESTEDSGX_EXIT_EEXIT);
	victim_finish(&victim);
}
