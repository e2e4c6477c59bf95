/* SPDX-License-Identifier: MIT */
/* The log's protocol, from services/log/src/lib.rs. */
#ifndef LOG_H
#define LOG_H

#include <stdbool.h>
#include <stdint.h>

#define LOG_OPEN	(0x4e4c4f47UL << 32)
#define LOG_GIVE	(LOG_OPEN + 1)
#define LOG_APPEND	(LOG_OPEN + 2)
#define LOG_STATUS	(LOG_OPEN + 3)
#define LOG_RELEASE	(LOG_OPEN + 4)

#define BLOCK_SIZE	(2UL << 20)

/* Opens the log, unless an earlier case has. */
void open_log(void);
/* If so, it takes no more blocks. */
bool log_has_records(void);
/* Returns the block's address. */
uint64_t give_log_a_block(void);

#endif
