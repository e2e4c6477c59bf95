/* SPDX-License-Identifier: MIT */
/* What several files of cases do to the guest and its EPC. */
#ifndef MACHINE_H
#define MACHINE_H

#include <sys/ioctl.h>
#include <sys/mman.h>

#include "case.h"
#include "enclave.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define WORDS_PER_PAGE (PAGE / sizeof(uint64_t))

#define IOCTL(enclave, name, argument) \
	ERRNO_OF(ioctl((enclave)->fd, SGX_IOC_ENCLAVE_##name, argument))

/* Tries @attempt on a copy of @good, named `bad`, that has one field changed. */
#define REFUSED(good, change, attempt, error)                                 \
	do {                                                                  \
		__typeof__(good) bad = good;                                  \
		bad.change;                                                   \
		EQUAL(attempt, error);                                        \
	} while (0)

/* Checks that the monitor and the driver hold what they did. */
void expect_as_before(const struct nestedsgx_ioc_status *before);
/* Adds @count pages of zeros to an enclave that is being built. Returns an errno. */
int add_zeros(struct enclave *enclave, size_t page, size_t count, size_t *added);
/* Initializes an enclave, which shows that the monitor has measured what the ioctls accepted. */
void expect_measured(struct enclave *enclave);
/* Evicts every page of the caller's enclaves, by building one as large as the EPC for a moment. */
void evict_everything(void);
/* The same, for those of enclave_open_in_group(), which have a share of their own. */
void evict_everything_in_group(void);

/* Returns an errno. */
int write_file(const char *path, const char *text);
/* The number after the first line's start that is @key. */
long read_number(const char *path, const char *key);

/* Takes all memory but @kibibytes and what the driver keeps from enclaves, until the case ends. */
void leave_memory_for_enclaves(long kibibytes);

/* A control group for one case at a time, which tests/guest/with-swap makes. */
#define GROUP "/sys/fs/cgroup/cases/"
/* Opens an enclave for which that group pays, though the process stays outside it. */
struct enclave *enclave_open_in_group(size_t heap_pages);

#endif
