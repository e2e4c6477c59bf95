// SPDX-License-Identifier: MIT
/* Cases: a full EPC. They want a small one, the guest to themselves, and backing_store.ko. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "backing_store.h"
#include "machine.h"

#define PAGES_PER_TABLE 512

CASE(an_enclave_of_four_times_the_epc_computes_the_right_result)
{
	struct nestedsgx_ioc_status before = status();
	size_t epc = before.monitor.epc_pages, pages = 4 * epc;
	struct enclave *enclave = enclave_load(pages);
	void *heap = page_of(enclave, HEAP_PAGE);

	run(enclave, OP_FILL, heap, pages);
	EQUAL(run(enclave, OP_CHECKSUM, heap, pages), filled_checksum(heap, pages));
	COMPARE(status().driver.evicted_pages, >, 3 * epc);
	COMPARE(status().monitor.pages_loaded - before.monitor.pages_loaded, >, 6 * epc);
	/* Two sweeps, which read ahead. */
	COMPARE(status().driver.epc_faults - before.driver.epc_faults, <, 2 * pages / 8);
	enclave_unload(enclave);
	expect_as_before(&before);
}

CASE(a_loop_over_slightly_more_than_the_epc_finds_most_pages_resident)
{
	size_t pages = status().monitor.epc_pages;
	struct enclave *enclave = enclave_load(pages);
	uint64_t before = status().monitor.pages_loaded;

	run(enclave, OP_SWEEP, page_of(enclave, HEAP_PAGE), pages);
	EQUAL(run(enclave, OP_SUM, page_of(enclave, HEAP_PAGE), pages), pages);
	/* Evicting in strict order would load every page twice. */
	COMPARE(status().monitor.pages_loaded - before, <, pages);
}

CASE(an_enclave_can_grow_in_a_full_epc)
{
	enum { PAGES = 100 };
	size_t built = status().monitor.epc_pages;
	struct enclave *enclave = enclave_load(built);
	uint8_t *heap = page_of(enclave, HEAP_PAGE + built);

	EQUAL(mmap(heap, PAGES * PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, enclave->fd, 0), heap);
	for (int i = 0; i < PAGES; i++)
		EQUAL(run_leaf(enclave, EACCEPT, heap + i * PAGE, SECINFO_DATA | SECINFO_PENDING,
			       NULL), 0);
	run(enclave, OP_FILL, heap, PAGES);
	EQUAL(run(enclave, OP_CHECKSUM, heap, PAGES), filled_checksum(heap, PAGES));
}

/* Its TCS, SSA frame and code go while it runs, and their EPC pages are used again. */
CASE(a_running_thread_outlasts_eviction)
{
	static volatile uint64_t counter;
	struct spinner *spinner = spinner_start(enclave_load(0), 0, by_enclu, cpu_count() - 1,
						&counter);
	size_t pages = status().monitor.epc_pages, added;

	for (int round = 0; round < 3; round++) {
		uint64_t loaded = status().monitor.pages_loaded;
		struct enclave *filler = enclave_open(pages);

		EQUAL(enclave_create(filler), 0);
		EQUAL(add_zeros(filler, 0, pages, &added), 0);
		await_change(&counter);
		COMPARE(status().monitor.pages_loaded - loaded, >=, 3);
		enclave_unload(filler);
	}
	spinner_finish(spinner);
	expect_inverted(&spinner->call);
}

struct sweeper {
	pthread_t thread;
	struct enclave *enclave;
	int tcs;
	struct request request;
};

static void *sweep(void *argument)
{
	struct sweeper *sweeper = argument;
	struct call call = prepare(sweeper->enclave, sweeper->tcs, &sweeper->request);

	by_vdso(&call);
	EQUAL(call.leaf, EEXIT);
	return NULL;
}

CASE(enclaves_that_compete_for_the_epc_all_finish)
{
	enum { ENCLAVES = 4, THREADS = ENCLAVES * TCS_COUNT };
	size_t share = status().monitor.epc_pages * 5 / 4 / THREADS;
	struct sweeper sweepers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		struct enclave *enclave = i % TCS_COUNT ? sweepers[i - 1].enclave :
							  enclave_load(TCS_COUNT * share);

		sweepers[i] = (struct sweeper){ .enclave = enclave, .tcs = i % TCS_COUNT };
	}
	for (int op = OP_FILL; op <= OP_CHECKSUM; op++) {
		for (struct sweeper *s = sweepers; s < sweepers + THREADS; s++) {
			s->request = (struct request){
				.op = op,
				.address = page_of(s->enclave, HEAP_PAGE + s->tcs * share),
				.value = share,
			};
			EQUAL(pthread_create(&s->thread, NULL, sweep, s), 0);
		}
		for (int i = 0; i < THREADS; i++)
			EQUAL(pthread_join(sweepers[i].thread, NULL), 0);
	}
	for (struct sweeper *s = sweepers; s < sweepers + THREADS; s++)
		EQUAL(s->request.value, filled_checksum((void *)s->request.address, share));
}

/* Each of these pages needs a shadow table of its own, and there are more than the EPC holds. */
CASE(shadow_tables_cannot_use_up_the_epc)
{
	struct nestedsgx_ioc_status before = status();
	struct enclave *idle = enclave_load(0), *enclave = enclave_load(0);
	size_t count = before.monitor.epc_pages, stride = PAGES_PER_TABLE * PAGE;
	uint8_t *area = mmap(NULL, count * stride, PROT_READ,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(area != MAP_FAILED && madvise(area, count * stride, MADV_NOHUGEPAGE) == 0);
	run(idle, OP_STORE, page_of(idle, DATA_PAGE), 42);
	for (size_t i = 0; i < count; i++)
		EQUAL(run(enclave, OP_LOAD, area + i * stride, 0), 0);
	/* A resident launch spares the idle enclave, whose tables were set aside for it. */
	COMPARE(status().driver.tables_reclaimed - before.driver.tables_reclaimed, >=,
		before.monitor.features & NESTEDSGX_FEATURE_RESIDENT ? 1 : 2);
	EQUAL(run(idle, OP_LOAD, page_of(idle, DATA_PAGE), 0), 42);
	enclave_unload(idle);
	enclave_unload(enclave);
	expect_as_before(&before);
}

static void access_store(unsigned long command, const struct enclave *enclave, void *address,
			 struct evicted_page *page)
{
	struct backing_store_access access = { enclave->fd, (uintptr_t)address, (uintptr_t)page };
	int device = open("/dev/backing_store", O_RDONLY);

	CHECK(device >= 0 && ioctl(device, command, &access) == 0 && close(device) == 0);
}

static struct evicted_page stored(const struct enclave *enclave, void *address)
{
	struct evicted_page page = { 0 };

	access_store(BACKING_STORE_READ, enclave, address, &page);
	return page;
}

/* Checks that @forgery is refused, and that the true page, which holds @value, still loads. */
static void expect_refused(const struct enclave *enclave, void *address,
			   struct evicted_page forgery, uint64_t value)
{
	struct request request = { .op = OP_LOAD, .address = address };
	struct evicted_page genuine = stored(enclave, address);
	struct call call;

	access_store(BACKING_STORE_WRITE, enclave, address, &forgery);
	call = run_to_exception(enclave, &request, VECTOR_PF);
	EQUAL(call.address, address);
	CHECK(kernel_logged("ELDU refused with SGX_MAC_COMPARE_FAIL"));
	access_store(BACKING_STORE_WRITE, enclave, address, &genuine);
	EQUAL(resume(&call), value);
}

/* Reading ahead loads a page's neighbours, so these cases use every second one. */
static void *spaced_page(const struct enclave *enclave, int number)
{
	return page_of(enclave, HEAP_PAGE + 1 + 2 * number);
}

static struct enclave *evicted_with(uint64_t value)
{
	struct enclave *enclave = enclave_load(6);

	for (int i = 0; i < 3; i++)
		run(enclave, OP_STORE, spaced_page(enclave, i), value + i);
	evict_everything();
	return enclave;
}

CASE(an_evicted_page_is_encrypted)
{
	const uint64_t secret = 0x5ec2e75ec2e75ec2, zeros[2] = { 0 };
	struct enclave *enclave = evicted_with(secret);
	struct evicted_page page = stored(enclave, spaced_page(enclave, 0));

	CHECK(!memmem(&page, sizeof(page), &secret, sizeof(secret)));
	CHECK(!memmem(page.content, sizeof(page.content), zeros, sizeof(zeros)));
}

CASE(a_changed_evicted_page_is_refused)
{
	struct enclave *enclave = evicted_with(10);

	for (int i = 0; i < 3; i++) {
		struct evicted_page page = stored(enclave, spaced_page(enclave, i));

		page.content[PAGE - 1] ^= i == 0;
		page.pcmd.mac[1] ^= i == 1;
		page.pcmd.flags ^= i == 2 ? SECINFO_X : 0;
		expect_refused(enclave, spaced_page(enclave, i), page, 10 + i);
	}
}

CASE(a_swapped_evicted_page_is_refused)
{
	struct enclave *enclave = evicted_with(10), *twin = enclave_open(6);
	void *first = spaced_page(enclave, 0), *second = spaced_page(enclave, 1);
	struct evicted_page foreign;

	expect_refused(enclave, first, stored(enclave, second), 10);

	/* Another enclave, with the same measurement and at the same address. */
	twin->base = enclave->base;
	twin->secs.base = enclave->secs.base;
	enclave_build(twin);
	evict_everything();
	foreign = stored(twin, second);
	enclave_map(enclave);
	expect_refused(enclave, second, foreign, 11);
}

CASE(a_replayed_evicted_page_is_refused)
{
	struct enclave *enclave = evicted_with(10);
	void *page = spaced_page(enclave, 0);
	struct evicted_page old = stored(enclave, page);

	run(enclave, OP_STORE, page, 20);
	evict_everything();
	expect_refused(enclave, page, old, 20);
}
