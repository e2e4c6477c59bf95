// SPDX-License-Identifier: MIT
/*
 * The case for `make soak`: enclaves come and go beside a hundred that stay, while
 * memory is short and threads are killed. SOAK_CYCLES says how many come and go.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "machine.h"

enum { RESIDENTS = 100, WORKERS = 3, DEFAULT_CYCLES = 200, PATIENCE_SECONDS = 240 };

/* The hog alone wants more than the control group has, so everything in it is swapped. */
#define MEMORY_LIMIT	"24M"
#define HOG_PAGES	8192

enum ending { UNLOAD, EXIT_INSIDE, THREAD_EXITS_INSIDE, KILL_INSIDE, KILL_ANYWHERE, ENDINGS };
enum stage { STARTED, CREATED, INSIDE };

static struct {
	long started, finished;
	volatile enum stage stages[WORKERS];
} *shared;

/* The measurement does not depend on the base, so one signature serves all. */
static struct sigstruct sigstruct;

static struct enclave *load(volatile enum stage *stage)
{
	struct enclave *enclave = enclave_open(0);

	EQUAL(enclave_create(enclave), 0);
	*stage = CREATED;
	enclave_add_pages(enclave);
	if (!sigstruct.exponent)
		sigstruct = enclave_sign(enclave);
	EQUAL(enclave_init(enclave, &sigstruct), 0);
	enclave_map(enclave);
	return enclave;
}

static pid_t fork_dependent(void)
{
	pid_t child = fork();

	CHECK(child >= 0);
	if (child == 0)
		CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
	return child;
}

static void exit_thread(int signal)
{
	(void)signal;
	syscall(SYS_exit, 0);
}

static _Noreturn void live(enum ending ending, volatile enum stage *stage)
{
	struct enclave *enclave = load(stage);
	void *added = page_of(enclave, ABSENT_PAGE);
	uint64_t *counters = map_pages(1);
	struct spinner *first, *second;

	EQUAL(run_leaf(enclave, EACCEPT, added, SECINFO_DATA | SECINFO_PENDING, NULL), 0);
	run(enclave, OP_FILL, added, 1);
	first = counter_start(enclave, 1, random() % cpu_count(), &counters[0]);
	second = spinner_start(enclave, 2, by_ioctl, random() % cpu_count(), &counters[1]);
	*stage = INSIDE;
	EQUAL(run(enclave, OP_CHECKSUM, added, 1), filled_checksum(added, 1));
	if (ending == EXIT_INSIDE)
		_exit(0);
	while (ending >= KILL_INSIDE)
		pause();

	if (ending == THREAD_EXITS_INSIDE) {
		signal(SIGUSR1, exit_thread);
		EQUAL(pthread_kill(second->thread, SIGUSR1), 0);
		EQUAL(pthread_join(second->thread, NULL), 0);
	} else {
		spinner_finish(second);
		expect_inverted(&second->call);
	}
	spinner_finish(first);
	EQUAL(counters[0], first->request.value);
	enclave_unload(enclave);
	_exit(0);
}

static void cycle(volatile enum stage *stage)
{
	enum ending ending = random() % ENDINGS;
	int outcome;
	pid_t child;

	*stage = STARTED;
	child = fork_dependent();
	if (child == 0)
		live(ending, stage);
	if (ending < KILL_INSIDE) {
		expect_clean_exit(child);
		return;
	}
	while (*stage < (ending == KILL_INSIDE ? INSIDE : CREATED)) {
		EQUAL(waitpid(child, &outcome, WNOHANG), 0);
		usleep(5000);
	}
	usleep(random() % 50000);
	CHECK(kill(child, SIGKILL) == 0 && waitpid(child, &outcome, 0) == child);
	EQUAL(outcome, SIGKILL);
}

static _Noreturn void work(int worker, long cycles)
{
	srandom(time(NULL) + worker);
	while (__atomic_fetch_add(&shared->started, 1, __ATOMIC_RELAXED) < cycles) {
		long finished;

		alarm(PATIENCE_SECONDS);
		cycle(&shared->stages[worker]);
		finished = __atomic_add_fetch(&shared->finished, 1, __ATOMIC_RELAXED);
		if (finished % 500 == 0)
			fprintf(stderr, "%ld of %ld cycles\n", finished, cycles);
	}
	_exit(0);
}

static _Noreturn void hog(void)
{
	volatile uint64_t *memory = map_pages(HOG_PAGES);

	for (size_t i = 0;; i++) {
		EQUAL(memory[i % HOG_PAGES * WORDS_PER_PAGE]++, i / HOG_PAGES);
		/* The first round is at full speed, to fill the group. */
		if (i > HOG_PAGES && i % 16 == 0)
			usleep(20000);
	}
}

/* Visits the residents in turn until the workers have ended. They wait for @gate to close. */
static void keep_residents(int gate, pid_t *workers)
{
	struct enclave *residents[RESIDENTS];
	enum stage stage;
	int working = WORKERS;

	for (int i = 0; i < RESIDENTS; i++) {
		alarm(PATIENCE_SECONDS);
		residents[i] = load(&stage);
		run(residents[i], OP_STORE, page_of(residents[i], DATA_PAGE), i);
	}
	COMPARE(status().monitor.enclaves, >=, RESIDENTS);
	CHECK(close(gate) == 0);

	for (long visit = 0; working || visit < RESIDENTS; visit++) {
		struct enclave *resident = residents[visit % RESIDENTS];
		pid_t *worker = &workers[visit % WORKERS];
		int outcome;

		alarm(PATIENCE_SECONDS);
		EQUAL(run(resident, OP_LOAD, page_of(resident, DATA_PAGE), 0), visit);
		run(resident, OP_STORE, page_of(resident, DATA_PAGE), visit + RESIDENTS);
		if (*worker && waitpid(*worker, &outcome, WNOHANG) == *worker) {
			EQUAL(outcome, 0);
			*worker = 0;
			working--;
		}
		usleep(20000);
	}
	for (int i = 0; i < RESIDENTS; i++)
		enclave_unload(residents[i]);
}

static void expect_no_warning(int log)
{
	char record[2048];
	ssize_t length;

	while ((length = read(log, record, sizeof(record) - 1)) > 0) {
		record[length] = '\0';
		/* Level 3 is that of errors. At 4, a busy host alone causes remarks on timing. */
		if (atoi(record) <= 3 || strstr(record, "WARNING:") || strstr(record, "Call Trace:"))
			fail_at(__FILE__, __LINE__, "the kernel logged %s", record);
	}
	EQUAL(errno, EAGAIN);
}

CASE(soak)
{
	long cycles = getenv("SOAK_CYCLES") ? atol(getenv("SOAK_CYCLES")) : DEFAULT_CYCLES;
	long swapped = read_number("/proc/vmstat", "pswpout ");
	struct nestedsgx_ioc_status before = status();
	int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK), gate[2], outcome;
	pid_t workers[WORKERS], glutton;
	enum stage stage;
	char byte;

	COMPARE(cycles, >, 0);
	CHECK(log >= 0 && lseek(log, 0, SEEK_END) >= 0);
	EQUAL(write_file(GROUP "memory.high", MEMORY_LIMIT), 0);
	EQUAL(write_file(GROUP "cgroup.procs", "0"), 0);
	shared = map_shared_page();
	enclave_unload(load(&stage));

	glutton = fork_dependent();
	if (glutton == 0)
		hog();
	CHECK(pipe(gate) == 0);
	for (int i = 0; i < WORKERS; i++) {
		workers[i] = fork_dependent();
		if (workers[i] == 0) {
			CHECK(close(gate[1]) == 0 && read(gate[0], &byte, 1) == 0);
			work(i, cycles);
		}
	}
	keep_residents(gate[1], workers);
	CHECK(kill(glutton, SIGKILL) == 0 && waitpid(glutton, &outcome, 0) == glutton);
	EQUAL(outcome, SIGKILL);

	EQUAL(shared->finished, cycles);
	COMPARE(status().monitor.pages_loaded, >, before.monitor.pages_loaded);
	COMPARE(read_number("/proc/vmstat", "pswpout "), >, swapped);
	expect_as_before(&before);
	expect_no_warning(log);
}
