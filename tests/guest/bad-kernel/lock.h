/* SPDX-License-Identifier: MIT */
/* The lock's protocol, from services/lock/src/lib.rs. */
#ifndef LOCK_H
#define LOCK_H

#include <stdint.h>

#define LOCK_PREPARE	(0x4e4c434bUL << 32)
#define LOCK_LOCK	(LOCK_PREPARE + 1)
#define LOCK_STATUS	(LOCK_PREPARE + 2)
#define LOCK_PATCH	(LOCK_PREPARE + 3)
#define LOCK_WATCH	(LOCK_PREPARE + 4)

/* The first page of the kernel's image. */
uint64_t kernel_code(void);

#endif
