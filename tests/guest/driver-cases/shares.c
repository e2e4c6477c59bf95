// SPDX-License-Identifier: MIT
/* Cases: Alice takes all that she can, and Bob must not suffer. They want an EPC of 8 MiB. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "users.h"

#define MIB		256L
#define EPC		(8 * MIB)
/* The longest batch that is loaded at once. */
#define BATCH		(EPC / 16)
/* Whoever leads by a page can lose the room for a batch and for its tables, all at once. */
#define PRECISION	(BATCH + 8)

#define NEAR(left, right, tolerance) COMPARE(labs((long)(left) - (long)(right)), <=, tolerance)

static long kills(void)
{
	return read_number("/proc/vmstat", "oom_kill ");
}

static long charged_pages(const char *group)
{
	/* memory.stat lags behind by up to two seconds, unless enough has changed. */
	sleep(2);
	return group_read(group, "memory.stat", "shmem ") / PAGE;
}

static void end_both(struct user alice, struct user bob)
{
	user_end(alice);
	user_end(bob);
	group_remove("a");
	group_remove("b");
}

CASE(an_evicted_page_is_charged_to_no_other_group)
{
	struct user alice = user_start(ALICE, "a"), bob = user_start(BOB, "b");
	long killed = kills();

	group_write("a", "memory.max", "4M");
	group_write("b", "memory.max", "4M");
	COMPARE(as(alice, add_until_refused, 2 * EPC), >, EPC);
	as(bob, load_heap, 3 * MIB);
	as(bob, check_heap, 0);
	EQUAL(use_of(bob).evictions, 0);
	EQUAL(charged_pages("b"), 0);

	/* More of Alice's pages are evicted than her group can pay for. */
	COMPARE(use_of(alice).evicted_pages, >, 6 * MIB);
	COMPARE(group_read("a", "memory.current", ""), <=, 4 * MIB * PAGE);
	EQUAL(kills(), killed);
	end_both(alice, bob);
}

static long allocate(long pages)
{
	CHECK(madvise(map_pages(pages), pages * PAGE, MADV_POPULATE_WRITE) == 0);
	return pages;
}

CASE(a_neighbour_cannot_fill_a_group_with_its_own_evicted_pages)
{
	struct user alice = user_start(ALICE, "a"), bob = user_start(BOB, "b/1");
	long killed = kills();

	/* It is the group above that denies Bob the guest's swap. */
	group_write("b/1", "memory.swap.max", "max");
	group_write("b/1", "memory.max", "3M");
	as(bob, load_heap, 7 * MIB + MIB / 2);
	as(alice, load_heap, EPC);
	COMPARE(use_of(bob).evicted_pages, >, 3 * MIB);
	COMPARE(charged_pages("b"), >, MIB);

	/* Bob now pages within his half of the EPC, and still has room for himself. */
	as(bob, check_heap, 0);
	as(bob, allocate, MIB / 4);
	EQUAL(kills(), killed);
	user_end(alice);
	user_end(bob);
	group_remove("a");
	group_remove("b/1");
	group_remove("b");
}

CASE(subgroups_that_evict_each_other_cannot_outgrow_their_limit)
{
	struct user first = user_start(ALICE, "a/1"), second = user_start(ALICE, "a/2");

	/* With a reserve, the second evicts only the first one's pages, which are not refused. */
	EQUAL(group_limit("a/2", 0, 6 * MIB), 0);
	group_write("a", "memory.max", "3M");
	as(first, load_heap, 7 * MIB);
	NEAR(as(second, add_until_refused, 6 * MIB), EPC + 3 * MIB - 7 * MIB, HEAP_PAGE);
	CHECK(kernel_logged("the control group has no memory for evicted pages"));
	user_end(first);
	user_end(second);
	group_remove("a/1");
	group_remove("a/2");
	group_remove("a");
}

CASE(pages_go_first_from_the_user_who_has_most)
{
	struct user alice = user_start(ALICE, NULL), bob = user_start(BOB, NULL);

	as(bob, load_heap, 3 * MIB);
	as(alice, load_heap, 2 * EPC);
	as(alice, check_heap, 0);
	as(alice, touch_sparsely, EPC);
	COMPARE(use_of(alice).evictions, >, EPC);
	EQUAL(use_of(bob).evictions, 0);
	/* The driver's count of shadow tables is the monitor's. */
	EQUAL(use_of(alice).epc_pages + use_of(bob).epc_pages + status().monitor.free_epc_pages, EPC);

	as(bob, load_heap, EPC);
	as(alice, check_heap, 0);
	NEAR(use_of(bob).epc_pages, EPC / 2, PRECISION);
	user_end(alice);
	user_end(bob);
}

CASE(more_groups_give_a_user_no_larger_share)
{
	struct user first = user_start(ALICE, "a/1"), second = user_start(ALICE, "a/2");
	struct user bob = user_start(BOB, "b");
	long slots = status().monitor.max_enclaves, taken;

	as(bob, load_heap, EPC);
	as(first, load_heap, 6 * MIB);
	as(second, load_heap, 6 * MIB);
	NEAR(use_of(bob).epc_pages, EPC / 2, PRECISION);
	NEAR(use_of(first).epc_pages, EPC / 4, PRECISION);

	taken = as(first, create_until_refused, 0);
	COMPARE(taken, >, slots / 2);
	COMPARE(as(second, create_until_refused, taken), <=, slots * 7 / 8 * 7 / 8);
	COMPARE(as(bob, create_until_refused, 0), >=, slots / 10);
	user_end(first);
	user_end(second);
	group_remove("a/1");
	group_remove("a/2");
	group_remove("a");
	user_end(bob);
	group_remove("b");
}

CASE(a_group_within_its_reserve_loses_no_page)
{
	struct user alice = user_start(ALICE, "a"), bob = user_start(BOB, "b/service");

	EQUAL(group_limit("b/service", 0, 6 * MIB), 0);
	as(alice, load_heap, EPC);
	as(bob, load_heap, 5 * MIB + MIB / 2);
	as(alice, check_heap, 0);
	as(alice, touch_sparsely, EPC / 2);
	as(alice, create_until_refused, 0);
	as(alice, check_heap, 0);
	as(bob, check_heap, 0);
	EQUAL(use_of(bob).evictions, 0);

	/* Beyond a smaller reserve, Bob has the same right as Alice. */
	EQUAL(group_limit("b/service", NESTEDSGX_LIMIT_UNCHANGED, 2 * MIB), 0);
	as(alice, check_heap, 0);
	COMPARE(use_of(bob).evictions, >, 0);
	COMPARE(use_of(bob).epc_pages, >, 4 * MIB);
	user_end(bob);
	group_remove("b/service");
	group_remove("b");
	user_end(alice);
	group_remove("a");
}

CASE(a_group_pages_within_its_cap)
{
	struct user alice = user_start(ALICE, "a/1"), bob = user_start(BOB, "b");

	EQUAL(group_limit("a", 2 * MIB, 0), 0);
	as(bob, load_heap, 5 * MIB);
	as(alice, load_heap, 4 * MIB);
	as(alice, check_heap, 0);
	NEAR(use_of(alice).epc_pages, 2 * MIB - BATCH / 2, BATCH / 2);
	as(alice, touch_sparsely, 3 * MIB);
	as(alice, check_heap, 0);
	COMPARE(use_of(alice).epc_pages, <=, 2 * MIB);
	EQUAL(use_of(bob).evictions, 0);

	EQUAL(group_limit("a", MIB, NESTEDSGX_LIMIT_UNCHANGED), 0);
	COMPARE(use_of(alice).epc_pages, <=, MIB);
	COMPARE(as(alice, create_until_refused, 0), <, MIB / 2);
	as(alice, check_heap, 0);

	EQUAL(group_limit("a", 0, NESTEDSGX_LIMIT_UNCHANGED), 0);
	as(alice, create_until_refused, 0);
	EQUAL(group_limit("a", MIB, NESTEDSGX_LIMIT_UNCHANGED), EBUSY);
	user_end(alice);
	group_remove("a/1");
	group_remove("a");
	user_end(bob);
	group_remove("b");
}

CASE(users_under_one_cap_share_it_however_small_their_parts)
{
	enum { IDLE = 20 };
	struct user alice = user_start(ALICE, "a"), bob = user_start(BOB, "a"), idle[IDLE];

	EQUAL(group_limit("a", MIB, 0), 0);
	/* Each keeps fewer pages than Bob needs for one instruction, and together they fill the cap. */
	for (int i = 0; i < IDLE; i++) {
		idle[i] = user_start(BOB + 1 + i, "a");
		as(idle[i], load_heap, 1);
	}
	COMPARE(as(alice, create_until_refused, 0), >, MIB / 4);
	as(bob, load_heap, 64);
	as(bob, check_heap, 0);
	for (int i = 0; i < IDLE; i++)
		user_end(idle[i]);
	user_end(alice);
	user_end(bob);
	group_remove("a");
}

static long limit_own_group(long reserve)
{
	return group_limit("a", 0, reserve);
}

CASE(limits_are_roots_to_set_and_end_with_their_group)
{
	struct user alice = user_start(ALICE, "a"), bob = user_start(BOB, "b/1");

	EQUAL(group_limit("b/1", 0, 3 * MIB + 1), 0);
	EQUAL(group_limit("b", 4 * MIB, 0), ENOSPC);
	EQUAL(group_limit("b/1", 0, 0), 0);
	EQUAL(group_limit("b", 4 * MIB, 0), 0);
	EQUAL(group_limit("b/1", 0, 3 * MIB + 1), ENOSPC);

	EQUAL(as(alice, limit_own_group, MIB), EPERM);
	EQUAL(group_limit("..", MIB, 0), EOPNOTSUPP);
	EQUAL(group_limit("../..", MIB, 0), EBADF);
	EQUAL(group_limit("a", MIB - 1, 0), ERANGE);
	EQUAL(group_limit("a", MIB, MIB + 1), ERANGE);
	EQUAL(group_limit("a", 0, 6 * MIB + 1), ENOSPC);
	EQUAL(group_limit("a", 0, 6 * MIB), 0);
	EQUAL(group_limit("a", MIB, NESTEDSGX_LIMIT_UNCHANGED), ERANGE);
	EQUAL(group_limit("b", 0, 1), ENOSPC);
	user_end(alice);
	group_remove("a");
	EQUAL(group_limit("b", 0, 6 * MIB), 0);
	user_end(bob);
	group_remove("b/1");
	group_remove("b");
}

static long enter_own_namespace(long unused)
{
	CHECK(unshare(CLONE_NEWUSER) == 0);
	return unused;
}

static long become(long uid)
{
	return ERRNO_OF(setuid(uid));
}

CASE(one_user_cannot_take_every_enclave_even_under_subordinate_ids)
{
	struct user alice = user_start(ALICE, NULL), alias = user_start(ALICE, NULL);
	struct user bob = user_start(BOB, NULL);
	char map[64];

	as(alias, enter_own_namespace, 0);
	sprintf(map, "/proc/%d/uid_map", alias.pid);
	EQUAL(write_file(map, "7 100000 1"), 0);
	EQUAL(as(alias, become, 7), 0);

	EQUAL(as(alice, create_until_refused, 0), status().monitor.max_enclaves / 8 * 7);
	CHECK(kernel_logged("has its share of the 256 enclaves"));
	EQUAL(as(alias, create_until_refused, 0), 0);
	as(bob, load_heap, MIB);
	as(bob, check_heap, 0);
	user_end(alice);
	user_end(alias);
	user_end(bob);
}

CASE(one_user_cannot_take_all_memory_for_evicted_pages)
{
	struct user alice = user_start(ALICE, NULL), bob = user_start(BOB, NULL);
	long killed = kills();

	leave_memory_for_enclaves(40 << 10);
	COMPARE(as(alice, add_until_refused, 16 * EPC), >, 3 * EPC);
	CHECK(kernel_logged("has its share of the memory for evicted pages"));
	as(bob, load_heap, 2 * MIB);
	as(bob, check_heap, 0);
	EQUAL(kills(), killed);
	user_end(alice);
	user_end(bob);
}

/* This one wants a resident launch with an EPC of 4 MiB. */
CASE(a_resident_launch_keeps_shares_reserves_and_caps)
{
	struct user alice = user_start(ALICE, "a"), bob = user_start(BOB, "b");

	EQUAL(group_limit("b", 2 * MIB, 2 * MIB), 0);
	COMPARE(as(alice, create_until_refused, 0), >, 0);
	CHECK(kernel_logged("has its share of the EPC"));
	as(bob, load_heap, 2 * MIB - 64);
	as(bob, check_heap, 0);
	user_end(alice);
	COMPARE(as(bob, create_until_refused, 0), <=, 1);
	EQUAL(group_limit("b", 0, NESTEDSGX_LIMIT_UNCHANGED), 0);
	COMPARE(as(bob, create_until_refused, 0), >, 0);
	user_end(bob);
	group_remove("a");
	group_remove("b");
}
