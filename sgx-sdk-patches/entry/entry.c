// SPDX-License-Identifier: MIT
/*
 * The entry library's state: the device, and the vDSO that getauxval() shows.
 *
 * Both are made on first use and without a lock, because that may be in another
 * library's constructor, in a signal handler or in the child of a fork().
 */
#include <asm/sgx.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <nestedsgx_abi.h>

#include "entry.h"

#define RUN_HAS(field, offset) \
	_Static_assert(offsetof(struct sgx_enclave_run, field) == offset, #field)
#define ENTER_HAS(part, field) \
	_Static_assert(offsetof(struct nestedsgx_ioc_enter, part field) == ENTER_##field, #field)
#define REGISTER(name) ENTER_HAS(registers., name)

RUN_HAS(tcs, RUN_TCS);
RUN_HAS(function, RUN_FUNCTION);
RUN_HAS(exception_vector, RUN_VECTOR);
RUN_HAS(exception_error_code, RUN_ERROR_CODE);
RUN_HAS(exception_addr, RUN_ADDRESS);
RUN_HAS(user_handler, RUN_HANDLER);
RUN_HAS(reserved, RUN_RESERVED);
REGISTER(rax); REGISTER(rcx); REGISTER(rdx); REGISTER(rbx); REGISTER(rsp);
REGISTER(rbp); REGISTER(rsi); REGISTER(rdi); REGISTER(r8); REGISTER(r9);
REGISTER(r10); REGISTER(r11); REGISTER(r12); REGISTER(r13); REGISTER(r14);
REGISTER(r15); REGISTER(rflags); REGISTER(rip); REGISTER(fs_base); REGISTER(gs_base);
ENTER_HAS(outcome., exit);
ENTER_HAS(outcome., vector);
ENTER_HAS(outcome., error_code);
ENTER_HAS(outcome., address);
ENTER_HAS(, flags);
ENTER_HAS(, reserved);
_Static_assert(sizeof(struct sgx_enclave_run) == RUN_SIZE &&
	       sizeof(struct nestedsgx_ioc_enter) == ENTER_SIZE, "sizes");
_Static_assert(NESTEDSGX_IOC_ENTER == IOC_ENTER && NESTEDSGX_ENTER_FOLLOW_STACK == FOLLOW_STACK &&
	       NESTEDSGX_EXIT_EEXIT == EXIT_EEXIT && NESTEDSGX_EXIT_INTERRUPT == EXIT_INTERRUPT,
	       "constants");

/* For enter.S. The function is known once the device is no longer unopened. */
_Atomic int entry_device = DEVICE_UNOPENED;
const void *_Atomic entry_real_function;

static const Elf64_Ehdr *real_vdso(void)
{
	return (const Elf64_Ehdr *)__getauxval(AT_SYSINFO_EHDR);
}

/*
 * The vector registers are on their way into the enclave. So this library is
 * compiled not to use them, and this function calls nothing of libc that does.
 * Unlike open(), syscall() is no cancellation point.
 */
void entry_connect(void)
{
	int saved_errno = errno, unopened = DEVICE_UNOPENED;
	int device = syscall(SYS_open, "/dev/nestedsgx", O_RDONLY | O_CLOEXEC);
	const Elf64_Ehdr *vdso = real_vdso();

	entry_real_function = vdso ? vdso_find_entry(vdso) : NULL;
	if (!atomic_compare_exchange_strong(&entry_device, &unopened,
					    device < 0 ? DEVICE_GONE : device) && device >= 0)
		syscall(SYS_close, device);
	errno = saved_errno;
}

/* Our copy or, if the process may not make one, the real vDSO. */
static const Elf64_Ehdr *shown_vdso(const Elf64_Ehdr *real)
{
	static const Elf64_Ehdr *_Atomic shown;
	const Elf64_Ehdr *first = shown;
	int saved_errno = errno;
	Elf64_Ehdr *copy;
	size_t size;

	if (first)
		return first;
	copy = vdso_copy(real, entry_function, &size);
	if (!atomic_compare_exchange_strong(&shown, &first, copy ?: real) && copy)
		munmap(copy, size);
	errno = saved_errno;
	return shown;
}

__attribute__((visibility("default"))) unsigned long getauxval(unsigned long type)
{
	unsigned long value = __getauxval(type);

	if (type != AT_SYSINFO_EHDR || !value)
		return value;
	return (unsigned long)shown_vdso((const Elf64_Ehdr *)value);
}
