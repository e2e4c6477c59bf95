// SPDX-License-Identifier: MIT
/* Calls unlinkat() with no path, under each number that might get past a log of that call. */
#include <sys/syscall.h>
#include <unistd.h>

#define I386_UNLINKAT	301
#define X32_BIT		(1L << 30)

int main(void)
{
	long number = I386_UNLINKAT;

	asm volatile("int $0x80" : "+a" (number) : "b" (0), "c" (0), "d" (0) : "memory");
	syscall(X32_BIT | SYS_unlinkat, 0, 0, 0);
	/* Linux ignores the upper half. */
	syscall(1L << 32 | SYS_unlinkat, 0, 0, 0);
	return 0;
}
