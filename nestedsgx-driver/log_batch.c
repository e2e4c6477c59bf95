// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The queue through which all records go to the monitor. All CPUs share it, so the log has records
 * in the order in which they were made, and one that is stored ahead takes all earlier ones along.
 */
#include <linux/audit.h>
#include <linux/cred.h>
#include <linux/gfp.h>
#include <linux/sched.h>
#include <linux/spinlock.h>
#include <linux/timekeeping.h>
#include <linux/timer.h>
#include <linux/unaligned.h>

#include "log.h"

#define BATCH_SIZE	SZ_64K
#define BATCH_DELAY_MS	10

/* Guards the batch, also while the monitor reads it. Only the timer's lock is taken inside it. */
static DEFINE_RAW_SPINLOCK(batch_lock);
static u8 *batch;
static unsigned int batch_bytes, batch_records;
static bool has_begun;

static void flush_on_time(struct timer_list *timer)
{
	nsgx_log_flush();
}

static DEFINE_TIMER(batch_timer, flush_on_time);

/* Returns whether the monitor has stored all that waited. */
static bool flush(void)
{
	bool is_stored = !batch_records || nsgx_log_append(batch, batch_records);

	batch_bytes = 0;
	batch_records = 0;
	return is_stored;
}

static void put(const void *bytes, size_t size)
{
	memcpy(batch + batch_bytes, bytes, size);
	batch_bytes += size;
}

/* Adds a record of the current task. Details beyond NSGX_LOG_MAX_DETAILS are cut off. */
static void add(u32 kind, const struct kvec *details, unsigned int count)
{
	struct nestedsgx_log_event event = {
		.time = ktime_get_real_fast_ns(),
		.kind = kind,
		.pid = task_tgid_nr(current),
		.uid = __kuid_val(current_uid()),
		.euid = __kuid_val(current_euid()),
		.auid = __kuid_val(audit_get_loginuid(current)),
	};
	size_t room = NSGX_LOG_MAX_DETAILS;
	u8 *length;

	scoped_guard(rcu)
		event.ppid = pid_alive(current) ? rcu_dereference(current->real_parent)->tgid : 0;
	strscpy_pad(event.comm, current->comm);

	if (batch_bytes + sizeof(u16) + sizeof(event) + room > BATCH_SIZE)
		flush();
	length = batch + batch_bytes;
	batch_bytes += sizeof(u16);
	put(&event, sizeof(event));
	for (unsigned int i = 0; i < count; i++) {
		size_t size = min(details[i].iov_len, room);

		put(details[i].iov_base, size);
		room -= size;
	}
	put_unaligned_le16(batch + batch_bytes - length - sizeof(u16), length);
	batch_records++;
}

/* The memory stays for another try if the log then fails to open. */
int nsgx_log_prepare_batch(void)
{
	if (!batch)
		batch = (u8 *)__get_free_pages(GFP_KERNEL, get_order(BATCH_SIZE));
	return batch ? 0 : -ENOMEM;
}

/* Stores the rules as the first record, and lets the sources add theirs. */
void nsgx_log_begin(const struct nestedsgx_log_rules *rules)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&batch_lock, flags);
	WRITE_ONCE(has_begun, true);
	add(NESTEDSGX_LOG_KIND_START, &(struct kvec){ (void *)rules, sizeof(*rules) }, 1);
	flush();
	raw_spin_unlock_irqrestore(&batch_lock, flags);
}

/* No record may be added until this is true. */
bool nsgx_log_has_begun(void)
{
	return READ_ONCE(has_begun);
}

/* Returns whether the record is in the log. If not, the monitor has counted it as refused. */
bool nsgx_log_ahead(u32 kind, const void *details, size_t size)
{
	unsigned long flags;
	bool is_stored;

	raw_spin_lock_irqsave(&batch_lock, flags);
	add(kind, &(struct kvec){ (void *)details, size }, 1);
	is_stored = flush();
	raw_spin_unlock_irqrestore(&batch_lock, flags);
	return is_stored;
}

/* The record goes to the monitor with others, once BATCH_DELAY_MS have passed. */
void nsgx_log_later(u32 kind, const struct kvec *details, unsigned int count)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&batch_lock, flags);
	add(kind, details, count);
	if (!timer_pending(&batch_timer))
		mod_timer(&batch_timer, jiffies + msecs_to_jiffies(BATCH_DELAY_MS));
	raw_spin_unlock_irqrestore(&batch_lock, flags);
}

void nsgx_log_flush(void)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&batch_lock, flags);
	flush();
	raw_spin_unlock_irqrestore(&batch_lock, flags);
}
