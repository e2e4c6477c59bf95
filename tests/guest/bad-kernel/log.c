// SPDX-License-Identifier: MIT
/* Raw calls of the log's protocol. A boot has one log, which these cases share. */
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>

#include "log.h"
#include "victim.h"

#define SVSM_BUSY		0x80000007U
#define LOG_FULL		0x80001000U
#define LOG_BAD_SIGNATURE	0x80001001U
#define LOG_RESERVE		512

struct mark {
	uint64_t records, bytes;
	uint8_t chain[32];
};

struct head {
	char tag[16];
	uint8_t id[32];
	uint64_t capacity, refused;
	struct mark released, end;
	uint8_t key[97];
} __attribute__((packed));

static struct head head(void)
{
	struct frame frame = list_of("", 1);

	EQUAL(svsm(LOG_STATUS, frame.address, 0, 0), 0);
	return *(struct head *)frame.words;
}

/* 2 MiB that nothing else uses. */
static uint64_t new_block(void)
{
	struct bad_kernel_addresses addresses;

	CHECK(ioctl(open("/dev/bad-kernel", O_RDWR), BAD_KERNEL_ADDRESSES, &addresses) == 0);
	return addresses.pool;
}

static uint32_t open_with_a_new_key(void)
{
	EVP_PKEY *key = EVP_EC_gen("P-384");
	uint8_t point[97];

	CHECK(EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_PUB_KEY, point, sizeof(point), NULL));
	return svsm(LOG_OPEN, list_of(point, sizeof(point)).address, 0, 0);
}

void open_log(void)
{
	if (!head().key[0])
		EQUAL(open_with_a_new_key(), 0);
}

bool log_has_records(void)
{
	return head().end.records;
}

uint64_t give_log_a_block(void)
{
	uint64_t block = new_block();

	open_log();
	EQUAL(svsm(LOG_GIVE, block, 0, 0), 0);
	return block;
}

CASE(a_frame_that_an_enclave_maps_cannot_hold_the_log)
{
	struct victim victim = victim_start(0);
	uint64_t block = new_block();

	open_log();
	EQUAL(map_guest(&victim, WINDOW, block + BLOCK_SIZE - PAGE), OK);
	EQUAL(svsm(LOG_GIVE, block, 0, 0), SVSM_IN_USE);
	victim_finish(&victim);
	EQUAL(svsm(LOG_GIVE, block + PAGE, 0, 0), SVSM_INVALID_PARAMETER);
	EQUAL(svsm(LOG_GIVE, block, 0, 0), 0);
}

CASE(the_log_cannot_be_opened_anew_or_released_without_its_key)
{
	struct { struct mark mark; uint8_t signature[96]; } release;
	struct head before, after;

	open_log();
	before = head();
	EQUAL(open_with_a_new_key(), SVSM_INVALID_REQUEST);
	release.mark = before.end;
	for (int byte = 0; byte < 256; byte += 51) {
		memset(release.signature, byte, sizeof(release.signature));
		EQUAL(svsm(LOG_RELEASE, list_of(&release, sizeof(release)).address, 0, 0), LOG_BAD_SIGNATURE);
	}
	after = head();
	CHECK(memcmp(&before, &after, sizeof(before)) == 0);
}

static _Atomic uint64_t refused;

/* Appends empty records until the log is full, and returns how many it has stored. */
static void *flood(void *zeros)
{
	struct bad_kernel_exit exit;
	uintptr_t stored = 0, taken;

	do {
		exit = vmgexit((struct bad_kernel_exit){ GHCB_RUN_VMPL0, 1, LOG_APPEND, (uintptr_t)zeros, 1000, 0 });
		taken = (exit.rcx - (uintptr_t)zeros) / sizeof(uint16_t);
		stored += taken;
		EQUAL(exit.rdx, exit.rax == LOG_FULL ? 0 : 1000 - taken);
		CHECK(exit.call_pending || !exit.rax || exit.rax == SVSM_BUSY || exit.rax == LOG_FULL);
	} while (exit.rax != LOG_FULL);
	refused += 1000 - taken;
	return (void *)stored;
}

static void *flood_from_the_second_cpu(void *zeros)
{
	pin_to_cpu(1);
	return flood(zeros);
}

/* No block can be given after this, so it does not run in a shared guest. */
CASE(two_vcpus_flood_the_log_beside_an_enclave)
{
	struct victim victim = victim_start(0);
	struct worker *worker = worker_start(&victim);
	void *zeros = (void *)new_frame().address, *own, *others;
	pthread_t thread;

	give_log_a_block();
	CHECK(pthread_create(&thread, NULL, flood_from_the_second_cpu, zeros) == 0);
	own = flood(zeros);
	CHECK(pthread_join(thread, &others) == 0);
	EQUAL(head().end.records, (uintptr_t)own + (uintptr_t)others);
	EQUAL(head().end.records, (head().capacity - LOG_RESERVE) / 20);
	EQUAL(head().refused, refused);
	EQUAL(svsm(LOG_GIVE, new_block(), 0, 0), SVSM_INVALID_REQUEST);
	worker_finish(worker);
	victim_finish(&victim);
}
