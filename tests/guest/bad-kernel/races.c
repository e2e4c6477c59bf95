// SPDX-License-Identifier: MIT
/* Requests that another vCPU changes in mid-call. A race goes on until both sides have won often. */
#include <stdlib.h>

#include "server.h"
#include "victim.h"

#define WINS	200

/* A thread on the second CPU that takes two steps in turn. */
struct rival {
	pthread_t thread;
	void (*step)(const struct rival *rival, uint64_t value);
	volatile uint64_t *word;
	uint64_t values[2];
	_Atomic bool started, stop;
};

static void write_word(const struct rival *rival, uint64_t value)
{
	*rival->word = value;
}

static void *compete(void *argument)
{
	struct rival *rival = argument;

	pin_to_cpu(1);
	rival->started = true;
	for (unsigned int turn = 0; !rival->stop; turn++)
		rival->step(rival, rival->values[turn % 2]);
	return NULL;
}

static void rival_start(struct rival *rival)
{
	EQUAL(pthread_create(&rival->thread, NULL, compete, rival), 0);
	while (!rival->started)
		nap();
}

static void rival_stop(struct rival *rival)
{
	rival->stop = true;
	EQUAL(pthread_join(rival->thread, NULL), 0);
}

/* Counts a result, which must be one of two. Returns whether the race goes on. */
static bool tally(int wins[2], int needed, long result, long good, long bad)
{
	if (result != good)
		EQUAL(result, bad);
	wins[result == good]++;
	return wins[0] < needed || wins[1] < needed;
}

CASE(a_destination_that_changes_in_mid_call_never_reaches_the_epc)
{
	struct victim victim = victim_start(0);
	struct nestedsgx_get_target_info request = { .head.size = sizeof(request) };
	struct frame block = frame_with(&request, sizeof(request));
	struct nestedsgx_get_target_info *shared = (void *)block.words;
	struct rival rival = {
		.step = write_word,
		.word = (volatile uint64_t *)&shared->target_info,
		.values = { new_frame().address, epc_address(victim.pages[VAULT]) },
	};
	int wins[2] = {};

	*rival.word = rival.values[0];
	rival_start(&rival);
	do
		EQUAL(svsm(SGX_RAX(GET_TARGET_INFO), block.address, 0, 0), 0);
	while (tally(wins, WINS, ending_of(&shared->head), OK, STATUS(NOT_GUEST_MEMORY)));
	rival_stop(&rival);
	victim_finish(&victim);
}

CASE(a_mapping_that_changes_in_mid_call_never_enters_the_enclaves_range)
{
	struct victim victim = victim_start(0);
	struct frame decoy = new_frame();
	struct nestedsgx_map_entry entry = guest_entry(WINDOW, decoy.address);
	struct frame list = frame_with(&entry, sizeof(entry));
	struct nestedsgx_enter load = entry_of(&victim, WORKER_TCS, do_load, AT(VAULT), 0);
	struct rival rival = {
		.step = write_word,
		.word = &list.words[offsetof(struct nestedsgx_map_entry, linear) / 8],
		.values = { WINDOW, AT(VAULT) },
	};
	int wins[2] = {};
	long result;

	unmap(&victim, AT(VAULT));
	rival_start(&rival);
	do
		result = SGX(MAP, &(struct nestedsgx_map){
			.space = victim.space, .list = list.address, .count = 1 });
	while (tally(wins, WINS, result, OK, INVALID(MAP_INSIDE_ENCLAVE)));
	rival_stop(&rival);

	expect_exception(&load, VECTOR_PF);
	EQUAL(map_epc(&victim, AT(VAULT), victim.pages[VAULT]), OK);
	victim_finish(&victim);
}

/* The word is XCOMP_BV, with which the monitor's own XRSTOR would fault. */
CASE(vector_registers_that_change_in_a_mailbox_are_loaded_as_they_were_checked)
{
	struct victim victim = victim_start(0);
	struct rival rival = {
		.step = write_word,
		.word = &main_server()->mailbox.words[VECTORS_WORD + HEADER_WORD + 1],
		.values = { 0, ~0UL },
	};
	struct nestedsgx_enter entry;
	int wins[2] = {};

	rival_start(&rival);
	do {
		entry = entry_of(&victim, TCS, do_exit, 0, 0);
		enter(&entry);
	} while (tally(wins, WINS / 4, entry.head.detail, 0, NESTEDSGX_DETAIL_POSTED_XSAVE));
	rival_stop(&rival);
	victim_finish(&victim);
}

CASE(a_validation_that_changes_in_mid_call_never_reaches_the_epc)
{
	struct victim victim = victim_start(0);
	struct frame list = new_frame();
	struct rival rival = {
		.step = write_word,
		.word = &list.words[1],
		.values = { new_frame().address | INVALIDATE | IGNORE_UNCHANGED,
			    epc_address(victim.pages[VAULT]) | INVALIDATE | IGNORE_UNCHANGED },
	};
	int wins[2] = {};

	*rival.word = rival.values[0];
	rival_start(&rival);
	do
		list.words[0] = 1;
	while (tally(wins, WINS, svsm(PVALIDATE, list.address, 0, 0), 0, SVSM_INVALID_ADDRESS));
	rival_stop(&rival);
	victim_finish(&victim);
}

CASE(a_page_that_changes_during_eadd_is_measured_as_it_is_stored)
{
	struct frame source = new_frame();
	int wins[2] = {};
	uint64_t word;

	do {
		struct rival rival = { .step = write_word, .word = source.words, .values = { 0, 1 } };
		struct victim victim = { .scratch_source = source };
		long result;

		rival_start(&rival);
		victim_create(&victim);
		rival_stop(&rival);
		result = victim_init(&victim, 0);
		word = result != OK;
		if (word) {
			EQUAL(result, SGX_ERROR(INVALID_MEASUREMENT, SIGSTRUCT_ENCLAVEHASH));
			EQUAL(victim_init(&victim, 1), OK);
		}
		victim_open(&victim);
		EQUAL(ask(&victim, do_load, AT(SCRATCH), 0), word);
		victim_finish(&victim);
	} while (tally(wins, 3, word, 0, 1));
}

static void change_validation(const struct rival *rival, uint64_t entry)
{
	uint32_t result = pvalidate(entry | IGNORE_UNCHANGED);

	(void)rival;
	if (result != 0)
		EQUAL(result, SVSM_IN_USE);
}

CASE(a_frame_is_either_mapped_or_invalidated_but_never_both)
{
	struct victim victim = victim_start(0);
	uint64_t address = new_frame().address;
	struct rival rival = {
		.step = change_validation,
		.values = { address | INVALIDATE, address | VALIDATE },
	};
	int wins[2] = {};
	long result;

	rival_start(&rival);
	do {
		result = map_guest(&victim, WINDOW, address);
		if (result == OK) {
			ask(&victim, do_store, WINDOW, 7);
			EQUAL(ask(&victim, do_load, WINDOW, 0), 7);
			unmap(&victim, WINDOW);
		}
	} while (tally(wins, WINS / 4, result, OK, STATUS(NOT_GUEST_MEMORY)));
	rival_stop(&rival);
	victim_finish(&victim);
}
