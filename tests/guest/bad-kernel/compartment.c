// SPDX-License-Identifier: MIT
/* Raw calls of the vTPM protocol, with the program of tests/hostile-compartment behind it. */
#include <string.h>

#include "victim.h"

#define VTPM_COMMAND		(2UL << 32 | 1)
#define SVSM_INCOMPLETE		0x80000000U
#define SVSM_ENDED		0x80000006U
#define SVSM_BUSY		0x80000007U

struct tpm_request {
	uint32_t platform_command;
	uint8_t locality;
	uint32_t length;
	char bytes[];
} __attribute__((packed));

struct tpm_response {
	uint32_t length;
	char bytes[];
} __attribute__((packed));

/* Two frames with a request at @offset, so that it may cross from one into the other. */
static struct frame buffer_with(const char *order, size_t offset)
{
	struct frame buffer = new_frame();
	struct tpm_request *request = (void *)buffer.words + offset;

	new_frame();
	*request = (struct tpm_request){ .platform_command = 8, .length = strlen(order) };
	memcpy(request->bytes, order, request->length);
	return (struct frame){ buffer.address + offset, (void *)buffer.words + offset };
}

static uint32_t call_once(struct frame buffer)
{
	return svsm(VTPM_COMMAND, buffer.address, 0, 0);
}

static uint32_t call(struct frame buffer)
{
	uint32_t result;

	while ((result = call_once(buffer)) == SVSM_INCOMPLETE)
		continue;
	return result;
}

static void expect_reply(struct frame buffer, const char *expected)
{
	const struct tpm_response *response = (void *)buffer.words;

	EQUAL(response->length, strlen(expected));
	CHECK(memcmp(response->bytes, expected, response->length) == 0);
}

CASE(a_compartment_gets_requests_and_random_bytes)
{
	struct frame first = buffer_with("random", 0), second = buffer_with("random", 0);

	for (size_t offset = PAGE - 24; offset < PAGE; offset++) {
		struct frame buffer = buffer_with("echo this back", offset);

		EQUAL(call(buffer), 0);
		expect_reply(buffer, "echo this back");
	}
	EQUAL(call(first), 0);
	EQUAL(call(second), 0);
	for (int word = 1; word < 4; word++)
		COMPARE(first.words[word], !=, second.words[word]);
}

/*
 * Gives the compartment an order, and lets an enclave work on the same vCPU each time that the tick
 * preempts it. Checks the enclave's sums, and returns how the order ended.
 */
static uint32_t take_turns_with_an_enclave(struct frame buffer)
{
	struct victim victim = victim_start(0);
	struct worker *worker = worker_prepare(&victim, false);
	struct frame other = buffer_with("echo", 0);
	uint32_t result, turns = 0;

	pin_to_cpu(0);
	for (; (result = call_once(buffer)) == SVSM_INCOMPLETE; turns++) {
		EQUAL(call_once(other), SVSM_BUSY);
		EQUAL(SGX(ENTER, &worker->entry), OK);
		EQUAL(worker->entry.outcome.exit, NESTEDSGX_EXIT_INTERRUPT);
	}
	COMPARE(turns, >, 1);
	*worker->release.words = 1;
	EQUAL(enter(&worker->entry), NESTEDSGX_EXIT_EEXIT);
	worker_check(worker);
	victim_finish(&victim);
	return result;
}

CASE(a_compartment_and_an_enclave_keep_their_own_registers)
{
	struct frame buffer = buffer_with("hold", 0);

	EQUAL(take_turns_with_an_enclave(buffer), 0);
	expect_reply(buffer, "held");
}

CASE(an_endless_loop_ends_only_the_compartment)
{
	EQUAL(take_turns_with_an_enclave(buffer_with("attack spin", 0)), SVSM_ENDED);
	EQUAL(call(buffer_with("echo", 0)), SVSM_ENDED);
}

CASE(an_enclave_keeps_its_result_while_the_compartment_crashes)
{
	struct victim victim = victim_start(0);
	struct worker *worker = worker_start(&victim);

	EQUAL(call(buffer_with("echo", 0)), 0);
	EQUAL(call(buffer_with("attack read the EPC", 0)), SVSM_ENDED);
	EQUAL(call(buffer_with("echo", 0)), SVSM_ENDED);
	worker_await_progress(worker);
	worker_finish(worker);
	victim_finish(&victim);
}
