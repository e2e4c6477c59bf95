/* SPDX-License-Identifier: MIT */
/* An enclave with a secret, which is built and entered by raw calls alone. */
#ifndef VICTIM_H
#define VICTIM_H

#include "raw.h"

#define SECRET		0x5ec2e75ec2e75ec3UL
#define VICTIM_BASE	0x40000000UL
#define VICTIM_SIZE	(16 * PAGE)

/* Its pages. Each TCS has two SSA frames. The main thread uses the first, a worker the second. */
enum { CODE, VAULT, SCRATCH, TCS, WORKER_TCS, SSA, WORKER_SSA = SSA + 2, PAGES = SSA + 4 };

#define AT(page)	(VICTIM_BASE + (page) * PAGE)

/* Addresses outside it: a worker's two frames, and one that is free for a test. */
#define COUNTER		0x10000000UL
#define RELEASE		(COUNTER + PAGE)
#define WINDOW		(COUNTER + 2 * PAGE)

#define READ_WRITE	(NESTEDSGX_ACCESS_READ | NESTEDSGX_ACCESS_WRITE)
#define FLAG_TF		0x100

enum { EREPORT = 0, EGETKEY = 1 };

/* Its code, which victim.S describes. An entry names one of these routines. */
typedef const char routine[];
extern routine do_exit, do_load, do_store, do_increment, do_work, do_enclu;
extern routine do_rdtsc, do_cpuid, do_in;

uint64_t address_of(routine code);

struct victim {
	/* Set these, or leave them zero, before victim_create(). */
	uint64_t attributes;
	struct frame scratch_source;

	uint64_t handle, space;
	uint32_t secs_page, pages[PAGES];
};

/* The steps of victim_start(). The signature is for a SCRATCH page that starts with @word. */
void victim_create(struct victim *victim);
long victim_init(struct victim *victim, uint64_t word);
void victim_open(struct victim *victim);
void victim_destroy(struct victim *victim);

/* Leaves it with every page mapped, and SECRET at the start of VAULT. */
struct victim victim_start(uint64_t attributes);
/* Checks that VAULT is as it was, and destroys the enclave. */
void victim_finish(struct victim *victim);

struct nestedsgx_map_entry guest_entry(uint64_t linear, uint64_t address);
long map_entry(const struct victim *victim, struct nestedsgx_map_entry entry);
long map_guest(const struct victim *victim, uint64_t linear, uint64_t address);
long map_epc(const struct victim *victim, uint64_t linear, uint32_t page);
struct nestedsgx_unmap unmap_request(const struct victim *victim, uint64_t linear);
void unmap(const struct victim *victim, uint64_t linear);
long eremove(const struct victim *victim, uint32_t page);

struct nestedsgx_page_list page_list(const struct victim *victim, uint32_t page);
/* These must succeed. */
void eblock(const struct victim *victim, uint32_t page);
void etrack(const struct victim *victim, uint32_t page);
void block_and_track(const struct victim *victim, uint32_t page);
uint32_t epa(const struct victim *victim);
uint32_t eaug(const struct victim *victim, uint64_t linear);
/* Has the enclave accept a page with these SECINFO flags, and returns the leaf's result. */
uint64_t eaccept(const struct victim *victim, uint64_t linear, uint32_t page, uint64_t flags);

/* An EENTER of @code with two arguments, at TCS or WORKER_TCS. */
struct nestedsgx_enter entry_of(const struct victim *victim, int tcs, routine code, uint64_t rsi,
				uint64_t rdx);
/* Enters, and resumes after each tick. Returns the kind of exit. */
uint32_t enter(struct nestedsgx_enter *entry);
/* Runs a routine to its EEXIT, and returns RDX. */
uint64_t ask(const struct victim *victim, routine code, uint64_t rsi, uint64_t rdx);
/* Has the enclave execute a leaf, and returns RAX. */
uint64_t enclu(const struct victim *victim, int leaf, uint64_t rbx, uint64_t rcx, uint64_t rdx);
/* Enters, and expects an AEX for this exception. */
void expect_exception(struct nestedsgx_enter *entry, uint32_t vector);

/*
 * Withholds the second vCPU's ticks, so that it stays in the monitor or an enclave
 * and makes no exit, which would flush QEMU's TLB. Linux has lost that CPU
 * meanwhile: until the release, the caller must make no system call but the raw ones.
 */
void capture_second_cpu(void);
void release_second_cpu(void);

/* An entry on the second CPU that computes with the secret until it is released. */
struct worker {
	pthread_t thread;
	struct server *server;
	struct nestedsgx_enter entry;
	struct frame counter, release;
	bool captive;
	/* Its exits so far. After a page fault it tries again. */
	_Atomic uint64_t ticks, page_faults;
};

struct worker *worker_start(const struct victim *victim);
/* One whose CPU is captured until worker_finish(). */
struct worker *worker_capture(const struct victim *victim);
void worker_await_progress(const struct worker *worker);
/* Releases it, and checks its result. */
void worker_finish(struct worker *worker);

/* The first step of starting one, and the last of finishing it, for a case that enters by itself. */
struct worker *worker_prepare(const struct victim *victim, bool captive);
void worker_check(struct worker *worker);

#endif
