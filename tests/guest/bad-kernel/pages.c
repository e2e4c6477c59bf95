// SPDX-License-Identifier: MIT
/* The calls of SGX2 and paging, one page at a time. */
#include "victim.h"

#define SECINFO_AT	(AT(SCRATCH) + 1024)

struct nestedsgx_page_list page_list(const struct victim *victim, uint32_t page)
{
	return (struct nestedsgx_page_list){
		.enclave = victim->handle,
		.list = frame_with(&page, sizeof(page)).address,
		.count = 1,
	};
}

void etrack(const struct victim *victim, uint32_t page)
{
	struct nestedsgx_page_list list = page_list(victim, page);

	EQUAL(SGX(ETRACK, &list), OK);
}

void eblock(const struct victim *victim, uint32_t page)
{
	struct nestedsgx_page_list list = page_list(victim, page);

	EQUAL(SGX(EBLOCK, &list), OK);
}

void block_and_track(const struct victim *victim, uint32_t page)
{
	eblock(victim, page);
	etrack(victim, page);
}

uint32_t epa(const struct victim *victim)
{
	struct nestedsgx_epa request = { .enclave = victim->handle };

	EQUAL(SGX(EPA, &request), OK);
	return request.page;
}

uint32_t eaug(const struct victim *victim, uint64_t linear)
{
	struct nestedsgx_eaug request = { .enclave = victim->handle, .linear = linear };

	EQUAL(SGX(EAUG, &request), OK);
	return request.page;
}

uint64_t eaccept(const struct victim *victim, uint64_t linear, uint32_t page, uint64_t flags)
{
	struct nestedsgx_enter entry = entry_of(victim, TCS, do_enclu, SECINFO_AT, 0);

	ask(victim, do_store, SECINFO_AT, flags);
	entry.registers.r8 = EACCEPT;
	entry.registers.r9 = linear;
	entry.fault_page = page;
	EQUAL(enter(&entry), NESTEDSGX_EXIT_EEXIT);
	return entry.registers.rdx;
}
