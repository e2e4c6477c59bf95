// SPDX-License-Identifier: MIT
#include <string.h>

#include "victim.h"

#define XFRM_AVX	0x7
#define EEXTEND_CHUNK	256

extern routine __start_victim_code, __stop_victim_code, enclave_code;

uint64_t address_of(routine code)
{
	return AT(CODE) + ((uintptr_t)code - (uintptr_t)__start_victim_code);
}

static struct secs secs_of(const struct victim *victim)
{
	return (struct secs){
		.size = VICTIM_SIZE,
		.base = VICTIM_BASE,
		.ssa_frame_size = 1,
		.attributes = ATTRIBUTE_MODE64BIT | victim->attributes,
		.xfrm = XFRM_AVX,
	};
}

/* Fills in a page as it is added, and returns its SECINFO flags. */
static uint64_t describe(int page, uint64_t *words)
{
	memset(words, 0, PAGE);
	switch (page) {
	case CODE:
		COMPARE(address_of(__stop_victim_code), <=, AT(CODE + 1));
		memcpy(words, __start_victim_code, address_of(__stop_victim_code) - AT(CODE));
		return SECINFO_REG | SECINFO_R | SECINFO_X;
	case TCS:
	case WORKER_TCS:
		*(struct tcs *)words = (struct tcs){
			.ssa_offset = (page == TCS ? SSA : WORKER_SSA) * PAGE,
			.ssa_count = 2,
			.entry_offset = address_of(enclave_code) - VICTIM_BASE,
		};
		return SECINFO_TCS;
	default:
		return SECINFO_DATA;
	}
}

void victim_create(struct victim *victim)
{
	struct secs secs = secs_of(victim);
	struct frame source = frame_with(&secs, sizeof(secs));
	struct nestedsgx_ecreate create = { .secs = source.address };

	EQUAL(SGX(ECREATE, &create), OK);
	victim->handle = create.enclave;
	victim->secs_page = create.secs_page;
	for (int page = 0; page < PAGES; page++) {
		uint64_t given = page == SCRATCH ? victim->scratch_source.address : 0;
		struct nestedsgx_eadd_entry entry = { .source = given ?: source.address };
		struct frame list = list_of(&entry, sizeof(entry));
		struct nestedsgx_eadd add = {
			.enclave = victim->handle,
			.linear = AT(page),
			.secinfo = { describe(page, (uint64_t *)source.words) },
			.list = list.address,
			.count = 1,
			.flags = NESTEDSGX_EADD_MEASURE,
		};

		EQUAL(SGX(EADD, &add), OK);
		victim->pages[page] = ((volatile struct nestedsgx_eadd_entry *)list.words)->page;
	}
}

static void measure(EVP_MD_CTX *digest, const char *leaf, uint64_t first, uint64_t second)
{
	uint64_t record[8] = { 0, first, second };

	memcpy(record, leaf, strlen(leaf));
	CHECK(EVP_DigestUpdate(digest, record, sizeof(record)));
}

long victim_init(struct victim *victim, uint64_t word)
{
	struct enclave image = { .secs = secs_of(victim), .measurement = EVP_MD_CTX_new() };
	struct nestedsgx_einit init = { .enclave = victim->handle };
	struct sigstruct sigstruct;
	uint64_t words[PAGE / 8];

	CHECK(EVP_DigestInit(image.measurement, EVP_sha256()));
	measure(image.measurement, "ECREATE", image.secs.ssa_frame_size | VICTIM_SIZE << 32, 0);
	for (int page = 0; page < PAGES; page++) {
		measure(image.measurement, "EADD", page * PAGE, describe(page, words));
		if (page == SCRATCH)
			words[0] = word;
		for (size_t at = 0; at < PAGE; at += EEXTEND_CHUNK) {
			measure(image.measurement, "EEXTEND", page * PAGE + at, 0);
			CHECK(EVP_DigestUpdate(image.measurement, &words[at / 8], EEXTEND_CHUNK));
		}
	}
	sigstruct = enclave_sign(&image);
	EVP_MD_CTX_free(image.measurement);
	init.sigstruct = list_of(&sigstruct, sizeof(sigstruct)).address;
	return SGX(EINIT, &init);
}

void victim_open(struct victim *victim)
{
	struct nestedsgx_create_space create = { .enclave = victim->handle };

	EQUAL(SGX(CREATE_SPACE, &create), OK);
	victim->space = create.space;
	for (int page = 0; page < PAGES; page++)
		EQUAL(map_epc(victim, AT(page), victim->pages[page]), OK);
	ask(victim, do_store, AT(VAULT), SECRET);
}

struct victim victim_start(uint64_t attributes)
{
	struct victim victim = { .attributes = attributes };

	victim_create(&victim);
	EQUAL(victim_init(&victim, 0), OK);
	victim_open(&victim);
	return victim;
}

void victim_destroy(struct victim *victim)
{
	if (victim->space)
		EQUAL(SGX(DESTROY_SPACE, &(struct nestedsgx_destroy_space){ .space = victim->space }),
		      OK);
	for (int page = 0; page < PAGES; page++)
		if (victim->pages[page] != NESTEDSGX_NO_PAGE)
			EQUAL(eremove(victim, victim->pages[page]), OK);
	EQUAL(eremove(victim, victim->secs_page), OK);
}

void victim_finish(struct victim *victim)
{
	EQUAL(ask(victim, do_load, AT(VAULT), 0), SECRET);
	victim_destroy(victim);
}

struct nestedsgx_map_entry guest_entry(uint64_t linear, uint64_t address)
{
	return (struct nestedsgx_map_entry){
		.linear = linear,
		.frame = address,
		.kind = NESTEDSGX_FRAME_KIND_GUEST,
		.access = READ_WRITE,
	};
}

long map_entry(const struct victim *victim, struct nestedsgx_map_entry entry)
{
	struct nestedsgx_map map = {
		.space = victim->space,
		.list = list_of(&entry, sizeof(entry)).address,
		.count = 1,
	};

	return SGX(MAP, &map);
}

long map_guest(const struct victim *victim, uint64_t linear, uint64_t address)
{
	return map_entry(victim, guest_entry(linear, address));
}

/* It asks for every right, and leaves the limits to the EPCM. */
long map_epc(const struct victim *victim, uint64_t linear, uint32_t page)
{
	return map_entry(victim, (struct nestedsgx_map_entry){
		.linear = linear,
		.frame = page,
		.kind = NESTEDSGX_FRAME_KIND_EPC,
		.access = READ_WRITE | NESTEDSGX_ACCESS_EXECUTE,
	});
}

struct nestedsgx_unmap unmap_request(const struct victim *victim, uint64_t linear)
{
	return (struct nestedsgx_unmap){
		.space = victim->space,
		.start = linear,
		.end = linear + PAGE,
	};
}

void unmap(const struct victim *victim, uint64_t linear)
{
	struct nestedsgx_unmap request = unmap_request(victim, linear);

	EQUAL(SGX(UNMAP, &request), OK);
}

long eremove(const struct victim *victim, uint32_t page)
{
	struct nestedsgx_eremove request = {
		.enclave = victim->handle,
		.list = list_of(&page, sizeof(page)).address,
		.count = 1,
	};

	return SGX(EREMOVE, &request);
}

struct nestedsgx_enter entry_of(const struct victim *victim, int tcs, routine code, uint64_t rsi,
				uint64_t rdx)
{
	return (struct nestedsgx_enter){
		.space = victim->space,
		.tcs_page = victim->pages[tcs],
		.fault_page = NESTEDSGX_NO_PAGE,
		.registers = {
			.rax = EENTER,
			.rbx = AT(tcs),
			.rdi = address_of(code),
			.rsi = rsi,
			.rdx = rdx,
		},
	};
}

uint32_t enter(struct nestedsgx_enter *entry)
{
	do
		EQUAL(SGX(ENTER, entry) >> 32, NESTEDSGX_STATUS_OK);
	while (entry->outcome.exit == NESTEDSGX_EXIT_INTERRUPT);
	return entry->outcome.exit;
}

static uint64_t complete(struct nestedsgx_enter *entry)
{
	if (enter(entry) != NESTEDSGX_EXIT_EEXIT)
		fail_at(__FILE__, __LINE__, "exit %u, detail %u: vector %u, code %#llx at %#llx",
			entry->outcome.exit, entry->head.detail, entry->outcome.vector,
			entry->outcome.error_code, entry->outcome.address);
	return entry->registers.rdx;
}

uint64_t ask(const struct victim *victim, routine code, uint64_t rsi, uint64_t rdx)
{
	struct nestedsgx_enter entry = entry_of(victim, TCS, code, rsi, rdx);

	return complete(&entry);
}

uint64_t enclu(const struct victim *victim, int leaf, uint64_t rbx, uint64_t rcx, uint64_t rdx)
{
	struct nestedsgx_enter entry = entry_of(victim, TCS, do_enclu, rbx, rdx);

	entry.registers.r8 = leaf;
	entry.registers.r9 = rcx;
	return complete(&entry);
}

void expect_exception(struct nestedsgx_enter *entry, uint32_t vector)
{
	EQUAL(enter(entry), NESTEDSGX_EXIT_EXCEPTION);
	EQUAL(entry->outcome.vector, vector);
}
