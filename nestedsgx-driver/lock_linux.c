// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Finds the parts of a stock kernel that the lock needs, and that Linux does not export. */
#include <linux/kprobes.h>

#include <asm/cpufeature.h>

#include "lock.h"

struct nsgx_linux nsgx_linux;

static unsigned long (*lookup_name)(const char *name);

/* Returns 0 if there is no such symbol. */
unsigned long nsgx_lock_find_symbol(const char *name)
{
	unsigned long address = lookup_name(name);

	if (!address)
		pr_err("this kernel has no %s: the lock needs one that is configured like Debian's\n", name);
	return address;
}

#define FIND(name) (nsgx_linux.name = (void *)nsgx_lock_find_symbol(#name))

int nsgx_lock_find_linux(void)
{
	/* Registering a probe resolves its name. A disabled one patches nothing. */
	struct kprobe probe = { .symbol_name = "kallsyms_lookup_name", .flags = KPROBE_FLAG_DISABLED };
	bool found;
	int err;

	/* Functions that are not exported have no ENDBR. No processor with SEV-SNP checks for one yet. */
	if (cpu_feature_enabled(X86_FEATURE_IBT)) {
		pr_err("the lock does not work with indirect branch tracking: boot with ibt=off\n");
		return -EOPNOTSUPP;
	}
	err = register_kprobe(&probe);
	if (err) {
		pr_err("cannot register a kprobe (%pe), through which the lock finds Linux's symbols\n", ERR_PTR(err));
		return -EOPNOTSUPP;
	}
	lookup_name = (void *)probe.addr;
	unregister_kprobe(&probe);

	found = FIND(text_mutex) && FIND(module_mutex) && FIND(kprobe_mutex) && FIND(ftrace_lock) &&
		FIND(modules) && FIND(kprobe_table) && FIND(ftrace_ops_list) && FIND(ftrace_list_end) &&
		FIND(ftrace_disabled) && FIND(bpf_jit_enable) && FIND(kexec_image) && FIND(kexec_crash_image) &&
		FIND(__start___jump_table) && FIND(__stop___jump_table) &&
		FIND(__start_static_call_sites) && FIND(__stop_static_call_sites) &&
		FIND(__static_call_text_start) && FIND(__static_call_text_end) &&
		FIND(bpf_prog_get_curr_or_next) && FIND(bpf_link_get_curr_or_next) &&
		FIND(flush_module_init_free_work) && FIND(cpu_hotplug_enable) && FIND(efi_runtime_lock) &&
		FIND(mem_enc_lock) && FIND(ftrace_enabled);
	return found ? 0 : -EOPNOTSUPP;
}
