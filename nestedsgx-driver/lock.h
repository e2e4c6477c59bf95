/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The parts of the module nestedsgx_lock. See docs/design/lock.md. */
#ifndef NSGX_LOCK_H
#define NSGX_LOCK_H

#include <linux/bpf.h>
#include <linux/ftrace.h>
#include <linux/jump_label.h>
#include <linux/mutex.h>
#include <linux/rwsem.h>
#include <linux/semaphore.h>
#include <linux/seq_buf.h>
#include <linux/static_call_types.h>
#include <linux/types.h>

/* lock_linux.c: what the module needs of Linux, and Linux does not export. */
struct nsgx_linux {
	struct mutex *text_mutex, *module_mutex, *kprobe_mutex, *ftrace_lock;
	struct rw_semaphore *mem_enc_lock;
	struct semaphore *efi_runtime_lock;
	struct list_head *modules;
	struct hlist_head *kprobe_table;
	struct ftrace_ops **ftrace_ops_list, *ftrace_list_end;
	int *ftrace_enabled, *ftrace_disabled, *bpf_jit_enable;
	void **kexec_image, **kexec_crash_image;
	struct jump_entry *__start___jump_table, *__stop___jump_table;
	struct static_call_site *__start_static_call_sites, *__stop_static_call_sites;
	u8 *__static_call_text_start, *__static_call_text_end;
	struct bpf_prog *(*bpf_prog_get_curr_or_next)(u32 *id);
	struct bpf_link *(*bpf_link_get_curr_or_next)(u32 *id);
	void (*flush_module_init_free_work)(void);
	void (*cpu_hotplug_enable)(void);
};

extern struct nsgx_linux nsgx_linux;

int nsgx_lock_find_linux(void);
unsigned long nsgx_lock_find_symbol(const char *name);

/* lock_monitor.c: the monitor's calls. The structures are in docs/reference/lock-formats.md. */
struct nsgx_lock_status {
	char tag[16];
	u32 locked, violations, grace, sites;
	u64 code_bytes, patches, refused_patches;
};

struct nsgx_lock_range {
	u64 linear, physical, size, reserved;
};

struct nsgx_lock_site {
	u64 linear, values[2];
	u32 branch, length;
};

struct nsgx_lock_tables {
	u32 ranges, sites, grace, reserved[5];
	union nsgx_lock_entry {
		struct nsgx_lock_range range;
		struct nsgx_lock_site site;
	} entries[];
};

static_assert(sizeof(struct nsgx_lock_status) == 56);
static_assert(sizeof(struct nsgx_lock_tables) == 32 && sizeof(union nsgx_lock_entry) == 32);

bool nsgx_lock_is_offered(void);
void nsgx_lock_status(struct nsgx_lock_status *status);
int nsgx_lock_kernel(const struct nsgx_lock_tables *tables);
void nsgx_lock_patch(const struct nsgx_lock_site *site, u64 value);
void nsgx_lock_start_watching(void);

/* lock_tables.c: the lists of the kernel's code, and of the places where it patches itself. */
pte_t *nsgx_lock_next_code(unsigned long *address, unsigned long *size);
struct nsgx_lock_tables *nsgx_lock_make_tables(u32 grace);
const struct nsgx_lock_site *nsgx_lock_find_site(const struct nsgx_lock_tables *tables, unsigned long address);

/* lock_hooks.c: what keeps a sound kernel from running into the lock. */
int nsgx_lock_find_hooks(void);
void nsgx_lock_forget_hooks(void);
int nsgx_lock_refuse_new_code(void);
void nsgx_lock_allow_new_code(void);
void nsgx_lock_divert_patches(const struct nsgx_lock_tables *tables);
bool nsgx_lock_owns(const struct ftrace_ops *ops);

/* lock_keep.c: the modules and BPF links that must stay. */
int nsgx_lock_keep_all(void);
void nsgx_lock_release_all(void);

/* lock_obstacles.c: the preconditions. */
void nsgx_lock_list_obstacles(struct seq_buf *list);

#endif
