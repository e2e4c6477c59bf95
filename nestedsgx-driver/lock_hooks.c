// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * What keeps a sound kernel from running into the lock. ftrace replaces the functions through which
 * Linux makes, changes and frees code. None of this protects anything: a kernel that gets around it
 * meets the VMPL permissions, and is stopped.
 */
#include <linux/efi.h>
#include <linux/module.h>
#include <linux/suspend.h>
#include <linux/sysctl.h>

#include "lock.h"

static bool is_refusing;
static const struct nsgx_lock_tables *locked_tables;
static int jit_setting, ftrace_was_disabled;

#define refuse(what, ...) pr_warn_ratelimited("the kernel is locked, so it refuses " what "\n", ##__VA_ARGS__)

/* All writes to code end in __text_poke(), with text_mutex held (arch/x86/kernel/alternative.c). */
static void *patch(void *copy, void *address, const void *bytes, size_t length)
{
	const struct nsgx_lock_site *site = nsgx_lock_find_site(locked_tables, (unsigned long)address);
	size_t offset = site ? (unsigned long)address - site->linear : 0;
	u64 value = 0;

	if (!site || offset + length > site->length) {
		refuse("to write %zu bytes at %pS", length, address);
		return address;
	}
	memcpy(&value, (void *)site->linear, site->length);
	memcpy((u8 *)&value + offset, bytes, length);
	nsgx_lock_patch(site, value);
	return address;
}

/* The loader calls module_frob_arch_sections() before it allocates anything (kernel/module/main.c). */
static int refuse_module(Elf_Ehdr *header, Elf_Shdr *sections, char *names, struct module *module)
{
	refuse("the module %.*s", (int)sizeof(module->name), module->name);
	return -EPERM;
}

/* Catches a module whose loading was already past refuse_module() when the hooks went in. */
static int on_module(struct notifier_block *block, unsigned long state, void *module)
{
	return notifier_from_errno(state == MODULE_STATE_COMING ? refuse_module(NULL, NULL, NULL, module) : 0);
}

/* Sleeping would stop CPUs and start them again, although their hotplug is disabled. */
static int on_sleep(struct notifier_block *block, unsigned long event, void *unused)
{
	if (event != PM_SUSPEND_PREPARE && event != PM_HIBERNATION_PREPARE && event != PM_RESTORE_PREPARE)
		return NOTIFY_DONE;
	refuse("to sleep");
	return notifier_from_errno(-EPERM);
}

/* ftrace cannot hook register_kprobe(), so this replaces a function whose error that passes on. */
static void *refuse_kprobe(unsigned long address, unsigned long offset, bool *is_entry)
{
	refuse("a kprobe at %pS", (void *)address + offset);
	return ERR_PTR(-EPERM);
}

static bool refuse_kexec(int type)
{
	refuse("to load another kernel");
	return false;
}

static int refuse_jit_setting(const struct ctl_table *table, int write, void *buffer, size_t *length,
			      loff_t *position)
{
	if (!write)
		return proc_dointvec(table, write, buffer, length, position);
	refuse("to turn the BPF JIT on");
	return -EPERM;
}

static void *refuse_room(void)
{
	refuse("room for new code");
	return NULL;
}

static void *refuse_jit_copy(void)
{
	refuse("to rewrite the code of BPF programs");
	return ERR_PTR(-EPERM);
}

/* UEFI's runtime services are no part of the locked code (drivers/firmware/efi/runtime-wrappers.c). */
static efi_status_t refuse_firmware(void)
{
	refuse("to call the firmware");
	return EFI_UNSUPPORTED;
}

/* Linux would fill code that it frees with INT3, and use the memory again. */
static int keep_code(void)
{
	return 0;
}

static struct hook {
	const char *name;
	void *replacement;
	unsigned long address;
} hooks[] = {
	{ "__text_poke", patch },
	{ "module_frob_arch_sections", refuse_module },
	{ "arch_adjust_kprobe_addr", refuse_kprobe },
	{ "kexec_load_permitted", refuse_kexec },
	{ "proc_dointvec_minmax_bpf_enable", refuse_jit_setting },
	{ "bpf_prog_pack_alloc", refuse_room },
	{ "execmem_alloc", refuse_room },
	{ "bpf_arch_text_copy", refuse_jit_copy },
	{ "bpf_arch_text_invalidate", keep_code },
	{ "execmem_free", keep_code },
	{ "__efi_queue_work", refuse_firmware },
	{ "virt_efi_set_variable_nb", refuse_firmware },
	{ "virt_efi_query_variable_info_nb", refuse_firmware },
	{ "virt_efi_reset_system", refuse_firmware },
};

static void on_entry(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops, struct ftrace_regs *regs)
{
	for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++) {
		bool is_on = hook->replacement == patch ? !!locked_tables : READ_ONCE(is_refusing);

		/* An ENDBR may precede the call to ftrace. */
		if (is_on && ip - hook->address <= ENDBR_INSN_SIZE)
			ftrace_regs_set_instruction_pointer(regs, (unsigned long)hook->replacement);
	}
}

/* Without PERMANENT, the sysctl kernel.ftrace_enabled would remove the hooks. */
static struct ftrace_ops hook_ops = {
	.func = on_entry,
	.flags = FTRACE_OPS_FL_IPMODIFY | FTRACE_OPS_FL_PERMANENT,
};

static struct notifier_block module_notifier = { .notifier_call = on_module, .priority = INT_MAX };
static struct notifier_block sleep_notifier = { .notifier_call = on_sleep, .priority = INT_MAX };

bool nsgx_lock_owns(const struct ftrace_ops *ops)
{
	return ops == &hook_ops;
}

/* The caller must call nsgx_lock_forget_hooks() later, even if this fails. */
int nsgx_lock_find_hooks(void)
{
	for (struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++) {
		hook->address = nsgx_lock_find_symbol(hook->name);
		if (!hook->address)
			return -EOPNOTSUPP;
		if (ftrace_set_filter_ip(&hook_ops, hook->address, false, false)) {
			pr_err("ftrace cannot hook %s()\n", hook->name);
			return -EOPNOTSUPP;
		}
	}
	return 0;
}

void nsgx_lock_forget_hooks(void)
{
	ftrace_free_filter(&hook_ops);
}

/* From here on Linux makes no new code, and patches only jump labels and static calls. */
int nsgx_lock_refuse_new_code(void)
{
	int err = register_ftrace_function(&hook_ops);

	if (err) {
		pr_err("ftrace refuses the hooks: %pe\n", ERR_PTR(err));
		return -EOPNOTSUPP;
	}
	register_pm_notifier(&sleep_notifier);
	register_module_notifier(&module_notifier);
	WRITE_ONCE(is_refusing, true);
	jit_setting = xchg(nsgx_linux.bpf_jit_enable, 0);
	/* Linux sets this when ftrace has failed. The hooks stay, and every change fails with ENODEV. */
	scoped_guard(mutex, nsgx_linux.ftrace_lock)
		ftrace_was_disabled = xchg(nsgx_linux.ftrace_disabled, 1);
	/* A task may have been preempted just behind a hook. */
	synchronize_rcu_tasks();
	/* This waits for a call to the firmware that has begun already. */
	down(nsgx_linux.efi_runtime_lock);
	up(nsgx_linux.efi_runtime_lock);
	return 0;
}

void nsgx_lock_allow_new_code(void)
{
	scoped_guard(mutex, nsgx_linux.ftrace_lock)
		*nsgx_linux.ftrace_disabled = ftrace_was_disabled;
	WRITE_ONCE(*nsgx_linux.bpf_jit_enable, jit_setting);
	WRITE_ONCE(is_refusing, false);
	unregister_module_notifier(&module_notifier);
	unregister_pm_notifier(&sleep_notifier);
	/* This waits until no task is in a replacement, none of which sleeps. */
	unregister_ftrace_function(&hook_ops);
}

/* The caller holds text_mutex. */
void nsgx_lock_divert_patches(const struct nsgx_lock_tables *tables)
{
	locked_tables = tables;
}
