/* SPDX-License-Identifier: MIT */
/* What the parts of the entry library share. entry.c checks the offsets. */
#ifndef ENTRY_H
#define ENTRY_H

/* struct sgx_enclave_run */
#define RUN_TCS			0
#define RUN_FUNCTION		8
#define RUN_VECTOR		12
#define RUN_ERROR_CODE		14
#define RUN_ADDRESS		16
#define RUN_HANDLER		24
#define RUN_RESERVED		40
#define RUN_SIZE		256

/* struct nestedsgx_ioc_enter */
#define ENTER_rax		0
#define ENTER_rcx		8
#define ENTER_rdx		16
#define ENTER_rbx		24
#define ENTER_rsp		32
#define ENTER_rbp		40
#define ENTER_rsi		48
#define ENTER_rdi		56
#define ENTER_r8		64
#define ENTER_r9		72
#define ENTER_r10		80
#define ENTER_r11		88
#define ENTER_r12		96
#define ENTER_r13		104
#define ENTER_r14		112
#define ENTER_r15		120
#define ENTER_rflags		128
#define ENTER_rip		136
#define ENTER_fs_base		144
#define ENTER_gs_base		152
#define ENTER_exit		160
#define ENTER_vector		164
#define ENTER_error_code	168
#define ENTER_address		176
#define ENTER_flags		184
#define ENTER_reserved		192
#define ENTER_SIZE		256

#define IOC_ENTER		0xc100a4c1
#define FOLLOW_STACK		2
#define EXIT_EEXIT		1
#define EXIT_INTERRUPT		2

/* The values of entry_device that are no descriptor. A device that is gone stays so. */
#define DEVICE_GONE		(-1)
#define DEVICE_UNOPENED		(-2)

#ifndef __ASSEMBLER__
#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

#define ENTRY_NAME "__vdso_sgx_enter_enclave"

/* glibc's own getauxval(), under the name that we do not interpose. */
unsigned long __getauxval(unsigned long type);

/* enter.S: our function, under a name that nothing can interpose. */
void entry_function(void);

/* vdso.c */
const void *vdso_find_entry(const Elf64_Ehdr *vdso);
Elf64_Ehdr *vdso_copy(const Elf64_Ehdr *vdso, const void *entry, size_t *size);
#endif

#endif
