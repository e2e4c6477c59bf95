// SPDX-License-Identifier: MIT
/* Cases: like any code in user mode, an enclave can read a shadow stack but cannot store to it. */
#include <fcntl.h>
#include <unistd.h>

#include "machine.h"
#include "shadow_stack.h"

/* Older C libraries lack these, from Linux's syscall_64.tbl and x86's uapi/asm/mman.h. */
enum { MAP_SHADOW_STACK = 453, SET_TOKEN = 1 };

static void expect_refused_store(struct enclave *enclave, uint64_t *word)
{
	struct request request = { .op = OP_STORE, .address = word, .value = ~*word };
	struct call call = prepare(enclave, 0, &request);
	uint64_t before = *word;

	by_vdso(&call);
	EQUAL(*word, before);
	expect_exception_of(&call, VECTOR_PF);
	EQUAL(call.address, (uintptr_t)word & -PAGE);
	EQUAL(call.error_code, PF_USER | PF_WRITE | PF_PRESENT);
}

/* The first store is decided by a miss, and the second by what a read has mapped. */
static void expect_read_only(uint64_t *word)
{
	struct enclave *reader = enclave_load(0);

	CHECK(*word);
	expect_refused_store(enclave_load(0), word);
	EQUAL(run(reader, OP_LOAD, word, 0), *word);
	expect_refused_store(reader, word);
}

CASE(a_shadow_stack_is_read_only)
{
	long stack = syscall(MAP_SHADOW_STACK, 0, PAGE, SET_TOKEN);

	if (ERRNO_OF(stack) == EOPNOTSUPP || ERRNO_OF(stack) == ENOSYS)
		skip("a processor and a kernel with shadow stacks");
	EQUAL(ERRNO_OF(stack), 0);
	/* The token is the last word. */
	expect_read_only((uint64_t *)(stack + PAGE) - 1);
}

CASE(memory_that_is_marked_as_a_shadow_stack_is_read_only)
{
	/* Its inaccessible neighbours make the middle page a mapping of its own. */
	uint64_t *pages = mmap(NULL, 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t *stack = pages + WORDS_PER_PAGE;
	int device = open("/dev/shadow_stack", O_RDONLY);

	CHECK(pages != MAP_FAILED && device >= 0);
	CHECK(mprotect(stack, PAGE, READ_WRITE) == 0);
	*stack = 42;
	EQUAL(ERRNO_OF(ioctl(device, SHADOW_STACK_MARK, stack)), 0);
	expect_read_only(stack);
}
