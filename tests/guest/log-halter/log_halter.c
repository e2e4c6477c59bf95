// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * For tests only: halts Linux inside the call that loads it. With all other CPUs stopped, it prints
 * what the monitor holds of the log, and then tries to erase that.
 */
#include <linux/module.h>
#include <linux/panic_notifier.h>
#include <linux/printk.h>
#include <linux/sizes.h>

#include "vmgexit.h"

#define LOG_STATUS	(0x4e4c4f47ULL << 32 | 3)
#define HEAD_SIZE	257
/* Where the head has the offsets of its two marks. */
#define RELEASED_BYTES	9
#define END_BYTES	15

static unsigned long blocks;
module_param(blocks, ulong, 0);
MODULE_PARM_DESC(blocks, "The address of that array in nestedsgx_log, whose log must have one block");

static u64 *head;

static int on_panic(struct notifier_block *block, unsigned long event, void *message)
{
	u64 rax = LOG_STATUS, rcx = __pa(head);
	u8 *ring = *(u8 **)blocks;

	while (!nsgx_try_call(nsgx_calling_area(), &rax, &rcx, NULL))
		;
	print_hex_dump(KERN_EMERG, "log head: ", DUMP_PREFIX_NONE, 32, 1, head, HEAD_SIZE, false);
	for (u64 at = head[RELEASED_BYTES], size; at < head[END_BYTES]; at += size) {
		size = min(head[END_BYTES] - at, 64 - at % 64);
		pr_emerg("log records: %*phN\n", (int)size, ring + at % SZ_2M);
	}
	pr_emerg("log ring: %#lx\n", __pa(ring));
	WRITE_ONCE(*ring, 0);
	pr_emerg("log erased\n");
	return NOTIFY_DONE;
}

static struct notifier_block notifier = { .notifier_call = on_panic };

static int __init halter_init(void)
{
	head = (u64 *)get_zeroed_page(GFP_KERNEL);
	if (!head || !blocks)
		return -EINVAL;
	atomic_notifier_chain_register(&panic_notifier_list, &notifier);
	panic("halted inside a logged call");
}
module_init(halter_init);

MODULE_DESCRIPTION("Test that a call's record is stored before the call takes effect");
MODULE_LICENSE("Dual MIT/GPL");
