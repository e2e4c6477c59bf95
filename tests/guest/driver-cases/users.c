// SPDX-License-Identifier: MIT
/* Unprivileged users, each a process that takes one step at a time for the case. */
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "users.h"

#define TABLE_SPAN (512 * PAGE)

struct order {
	long (*step)(long);
	long argument;
};

static struct enclave *working;

static const char *path_in(const char *group, const char *file)
{
	static char path[256];

	snprintf(path, sizeof(path), GROUP "%s/%s", group, file);
	return path;
}

void group_write(const char *group, const char *file, const char *text)
{
	EQUAL(write_file(path_in(group, file), text), 0);
}

long group_read(const char *group, const char *file, const char *key)
{
	return read_number(path_in(group, file), key);
}

void group_remove(const char *group)
{
	CHECK(rmdir(path_in(group, "")) == 0);
}

static void make_group(const char *group)
{
	char parent[64] = "";
	const char *slash = strrchr(group, '/');

	if (slash) {
		memcpy(parent, group, slash - group);
		make_group(parent);
	}
	group_write(parent, "cgroup.subtree_control", "+memory");
	CHECK(mkdir(path_in(group, ""), 0755) == 0 || errno == EEXIST);
	group_write(group, "memory.swap.max", "0");
}

int group_limit(const char *group, uint32_t cap, uint32_t reserve)
{
	struct nestedsgx_ioc_limit limit = {
		.group_fd = open(path_in(group, ""), O_RDONLY),
		.cap_pages = cap,
		.reserve_pages = reserve,
	};
	int error = ERRNO_OF(ioctl(control_device(), NESTEDSGX_IOC_LIMIT, &limit));

	CHECK(close(limit.group_fd) == 0);
	return error;
}

static _Noreturn void obey(uid_t uid, const char *group, int orders, int answers)
{
	struct order order;

	if (group)
		group_write(group, "cgroup.procs", "0");
	CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 4096, 4096 }) == 0);
	CHECK(setgroups(0, NULL) == 0 && setgid(uid) == 0 && setuid(uid) == 0);
	CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
	while (read(orders, &order, sizeof(order)) == sizeof(order)) {
		long answer = order.step(order.argument);

		EQUAL(write(answers, &answer, sizeof(answer)), sizeof(answer));
	}
	_exit(1);
}

struct user user_start(uid_t uid, const char *group)
{
	int orders[2], answers[2];
	pid_t pid;

	if (group)
		make_group(group);
	CHECK(pipe(orders) == 0 && pipe(answers) == 0);
	pid = fork();
	if (pid == 0)
		obey(uid, group, orders[0], answers[1]);
	CHECK(pid > 0 && close(orders[0]) == 0 && close(answers[1]) == 0);
	return (struct user){ pid, orders[1], answers[0] };
}

long as(struct user user, long (*step)(long), long argument)
{
	struct order order = { step, argument };
	long answer;

	EQUAL(write(user.orders, &order, sizeof(order)), sizeof(order));
	EQUAL(read(user.answers, &answer, sizeof(answer)), sizeof(answer));
	return answer;
}

static long nothing(long unused)
{
	return unused;
}

void user_end(struct user user)
{
	/* Nobody else has killed it. */
	as(user, nothing, 0);
	CHECK(kill(user.pid, SIGKILL) == 0);
	EQUAL(waitpid(user.pid, NULL, 0), user.pid);
}

long load_heap(long pages)
{
	working = enclave_load(pages);
	return run(working, OP_FILL, page_of(working, HEAP_PAGE), pages);
}

long check_heap(long unused)
{
	void *heap = page_of(working, HEAP_PAGE);

	EQUAL(run(working, OP_CHECKSUM, heap, working->heap_pages),
	      filled_checksum(heap, working->heap_pages));
	return unused;
}

long add_until_refused(long most)
{
	struct enclave *glutton = enclave_open(most);
	size_t added;

	EQUAL(enclave_create(glutton), 0);
	EQUAL(add_zeros(glutton, 0, most, &added), ENOMEM);
	return added;
}

long create_until_refused(long count)
{
	int error;

	while (!(error = enclave_create(enclave_open(0))))
		count++;
	EQUAL(error, ENOMEM);
	return count;
}

long touch_sparsely(long count)
{
	uint8_t *area = mmap(NULL, count * TABLE_SPAN, PROT_READ,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(area != MAP_FAILED && madvise(area, count * TABLE_SPAN, MADV_NOHUGEPAGE) == 0);
	for (long i = 0; i < count; i++)
		EQUAL(run(working, OP_LOAD, area + i * TABLE_SPAN, 0), 0);
	return count;
}

struct nestedsgx_enclave_info use_of(struct user user)
{
	char group[NESTEDSGX_GROUP_PATH_SIZE];
	struct nestedsgx_ioc_next_enclave next = { .group = (uintptr_t)group };
	struct nestedsgx_enclave_info sum = { 0 };

	while (ioctl(control_device(), NESTEDSGX_IOC_NEXT_ENCLAVE, &next) == 0) {
		if ((pid_t)next.info.pid != user.pid)
			continue;
		sum.resident_pages += next.info.resident_pages;
		sum.evicted_pages += next.info.evicted_pages;
		sum.epc_pages += next.info.epc_pages;
		sum.evictions += next.info.evictions;
		sum.entries += next.info.entries;
	}
	EQUAL(errno, ENOENT);
	COMPARE(sum.epc_pages, >, 0);
	return sum;
}
