// SPDX-License-Identifier: GPL-2.0 OR MIT
/* References to what must not go away once Linux can no longer change its code. */
#include <linux/module.h>
#include <linux/xarray.h>

#include "lock.h"

/* Each is indexed by its entries' addresses. */
static DEFINE_XARRAY(modules);
static DEFINE_XARRAY(links);

/* An unloaded module could never be loaded again, and the disabled ftrace would keep pointers into it. */
static int keep_modules(void)
{
	struct module *module;

	guard(mutex)(nsgx_linux.module_mutex);
	list_for_each_entry(module, nsgx_linux.modules, list) {
		int err;

		if (module->state != MODULE_STATE_LIVE || !try_module_get(module))
			continue;
		err = xa_insert(&modules, (unsigned long)module, module, GFP_KERNEL);
		if (err)
			module_put(module);
		if (err == -ENOMEM)
			return err;
	}
	return 0;
}

/*
 * If a tracing link were closed, Linux would fail to remove the call to its program, but still free that.
 * Only security programs get past the check, such as systemd's for RestrictFileSystems=.
 */
static int keep_bpf_links(void)
{
	struct bpf_link *link;

	for (u32 id = 0; (link = nsgx_linux.bpf_link_get_curr_or_next(&id)); id++) {
		int err = -EINVAL;

		if (link->type == BPF_LINK_TYPE_TRACING)
			err = xa_insert(&links, (unsigned long)link, link, GFP_KERNEL);
		if (err)
			bpf_link_put(link);
		if (err == -ENOMEM)
			return err;
	}
	return 0;
}

/* A further call adds what has come up since. */
int nsgx_lock_keep_all(void)
{
	return keep_modules() ?: keep_bpf_links();
}

void nsgx_lock_release_all(void)
{
	unsigned long index;
	void *entry;

	xa_for_each(&links, index, entry)
		bpf_link_put(xa_erase(&links, index));
	xa_for_each(&modules, index, entry)
		module_put(xa_erase(&modules, index));
}
