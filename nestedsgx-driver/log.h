/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The parts of the module nestedsgx_log. See docs/design/log.md. */
#ifndef NSGX_LOG_H
#define NSGX_LOG_H

#include <linux/sizes.h>
#include <linux/types.h>
#include <linux/uio.h>

#include "nestedsgx_abi.h"

/* The most bytes that may follow an event, since the monitor takes bodies of up to 16 KiB. */
#define NSGX_LOG_MAX_DETAILS	(SZ_16K - sizeof(struct nestedsgx_log_event))

/* log_monitor.c: the monitor's calls, and the memory that it holds the log in. */
bool nsgx_log_is_offered(void);
int nsgx_log_open(const void __user *key, unsigned int mebibytes);
bool nsgx_log_append(const void *records, unsigned int count);
int nsgx_log_head(const struct nestedsgx_ioc_log_head *request);
int nsgx_log_read(const struct nestedsgx_ioc_log_read *request);
int nsgx_log_release(const void __user *release);

/* log_batch.c: the one queue through which all records go to the monitor. */
int nsgx_log_prepare_batch(void);
void nsgx_log_begin(const struct nestedsgx_log_rules *rules);
bool nsgx_log_has_begun(void);
bool nsgx_log_ahead(u32 kind, const void *details, size_t size);
void nsgx_log_later(u32 kind, const struct kvec *details, unsigned int count);
void nsgx_log_flush(void);

/* log_sources.c: the hooks in Linux. */
int nsgx_log_hook(const struct nestedsgx_log_rules *rules);
void nsgx_log_unhook(void);

#endif
