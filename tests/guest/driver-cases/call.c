// SPDX-License-Identifier: MIT
/* Calls into the test enclave. */
#include <dlfcn.h>
#include <stdlib.h>

#include "case.h"
#include "enclave.h"

long ioctl_with_ymm(struct call *call, unsigned long command, void *argument, int fd);
int call_vdso(struct request *request, void *function, struct sgx_enclave_run *run, int leaf);

static void *vdso_function;

__attribute__((constructor)) static void find_vdso_function(void)
{
	void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);

	vdso_function = vdso ? dlsym(vdso, "__vdso_sgx_enter_enclave") : NULL;
}

void by_vdso(struct call *call)
{
	struct sgx_enclave_run run = { .tcs = (uintptr_t)call->tcs };

	CHECK(vdso_function);
	EQUAL(call_vdso(call->request, vdso_function, &run, call->leaf), 0);
	call->leaf = run.function;
	call->vector = run.exception_vector;
	call->error_code = run.exception_error_code;
	call->address = run.exception_addr;
}

void by_ioctl(struct call *call)
{
	struct nestedsgx_ioc_enter enter = {
		.registers = {
			.rax = call->leaf,
			.rbx = (uintptr_t)call->tcs,
			.rdi = (uintptr_t)call->request,
		},
	};
	struct nestedsgx_registers *r = &enter.registers;
	__u64 *const gpr[] = {
		&r->rdx, &r->rsi, &r->r8, &r->r9, &r->r10,
		&r->r11, &r->r12, &r->r13, &r->r14, &r->r15,
	};

	for (int i = 0; i < 10; i++)
		*gpr[i] = call->registers.gpr[i];
	do
		EQUAL(ioctl_with_ymm(call, NESTEDSGX_IOC_ENTER, &enter, control_device()), 0);
	while (enter.outcome.exit == NESTEDSGX_EXIT_INTERRUPT);
	for (int i = 0; i < 10; i++)
		call->registers.gpr[i] = *gpr[i];

	EQUAL(enter.outcome.exit == NESTEDSGX_EXIT_EEXIT, r->rax == EEXIT);
	call->leaf = r->rax;
	call->vector = enter.outcome.vector;
	call->error_code = enter.outcome.error_code;
	call->address = enter.outcome.address;
}

static uint64_t pattern(const struct call *call, int word)
{
	return ((uintptr_t)call->tcs + word) * 0x9e3779b97f4a7c15;
}

struct call prepare(const struct enclave *enclave, int tcs, struct request *request)
{
	struct call call = {
		.request = request,
		.tcs = page_of(enclave, TCS_PAGE + tcs),
		.leaf = EENTER,
	};

	for (int i = 0; i < 10; i++)
		call.registers.gpr[i] = pattern(&call, i);
	for (int i = 0; i < 64; i++)
		call.registers.ymm[i / 4][i % 4] = pattern(&call, 10 + i);
	return call;
}

void expect_inverted(const struct call *call)
{
	EQUAL(call->leaf, EEXIT);
	for (int i = 0; i < 10; i++)
		EQUAL(call->registers.gpr[i], ~pattern(call, i));
	for (int i = 0; i < 64; i++)
		EQUAL(call->registers.ymm[i / 4][i % 4], ~pattern(call, 10 + i));
}

uint64_t value_of(const struct call *call)
{
	const struct request *request = call->request;

	if (call->leaf != EEXIT)
		fail_at(__FILE__, __LINE__, "op %lu at %p: leaf %lu, vector %lu, code %#lx at %#lx",
			request->op, request->address, call->leaf, call->vector, call->error_code,
			call->address);
	return request->value;
}

uint64_t run(const struct enclave *enclave, int op, volatile void *address, uint64_t value)
{
	struct request request = { .op = op, .address = address, .value = value };
	struct call call = prepare(enclave, 0, &request);

	by_vdso(&call);
	return value_of(&call);
}

void expect_exception_of(const struct call *call, int vector)
{
	EQUAL(call->leaf, ERESUME);
	EQUAL(call->vector, vector);
}

uint64_t run_leaf(const struct enclave *enclave, int leaf, void *page, uint64_t secinfo,
		  void *source)
{
	struct request request = {
		.op = OP_LEAF,
		.address = page,
		.value = leaf,
		.secinfo = secinfo,
		.source = source,
	};
	struct call call = prepare(enclave, 0, &request);

	by_vdso(&call);
	return value_of(&call);
}

uint64_t filled_checksum(const void *start, size_t pages)
{
	uint64_t sum = 0;

	for (size_t at = 0; at < pages * PAGE; at += sizeof(sum))
		sum = (sum << 1 | sum >> 63) + (uintptr_t)start + at;
	return sum;
}

void await_change(volatile uint64_t *counter)
{
	uint64_t before = *counter;

	while (*counter == before)
		nap();
}

static void *spin(void *argument)
{
	struct spinner *spinner = argument;

	pin_to_cpu(spinner->cpu);
	spinner->enter(&spinner->call);
	return NULL;
}

static struct spinner *start(const struct enclave *enclave, int tcs, int op, enter_fn *enter,
			     int cpu, volatile uint64_t *counter)
{
	struct spinner *spinner = calloc(1, sizeof(*spinner));

	CHECK(spinner);
	spinner->enter = enter;
	spinner->cpu = cpu;
	spinner->request = (struct request){ .op = op, .address = counter };
	spinner->call = prepare(enclave, tcs, &spinner->request);
	EQUAL(pthread_create(&spinner->thread, NULL, spin, spinner), 0);
	await_change(counter);
	return spinner;
}

struct spinner *spinner_start(const struct enclave *enclave, int tcs, enter_fn *enter, int cpu,
			      volatile uint64_t *counter)
{
	return start(enclave, tcs, OP_SPIN, enter, cpu, counter);
}

struct spinner *counter_start(const struct enclave *enclave, int tcs, int cpu,
			      volatile uint64_t *counter)
{
	return start(enclave, tcs, OP_COUNT, by_enclu, cpu, counter);
}

void spinner_finish(struct spinner *spinner)
{
	spinner->request.release = 1;
	EQUAL(pthread_join(spinner->thread, NULL), 0);
}
