// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Numbers the enclaves, and describes them for `nestedsgx ps`. That takes no enclave's lock, so a
 * busy enclave holds up nobody here.
 */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/pid.h>

#include "page.h"

/* By ID, each enclave that has been created. */
static DEFINE_XARRAY(roster);
/* Keeps those enclaves from ending, and protects their last processes. */
static DEFINE_MUTEX(roster_lock);

/* Gives the enclave an ID, which is never used again, and keeps a place for it. */
int nsgx_roster_reserve(struct nsgx_enclave *enclave)
{
	static atomic_long_t last_id;

	enclave->id = atomic_long_inc_return(&last_id);
	return xa_reserve(&roster, enclave->id, GFP_KERNEL);
}

void nsgx_roster_add(struct nsgx_enclave *enclave)
{
	xa_store(&roster, enclave->id, enclave, GFP_KERNEL);
}

void nsgx_roster_remove(struct nsgx_enclave *enclave)
{
	guard(mutex)(&roster_lock);
	xa_erase(&roster, enclave->id);
}

/* Notes that the calling process has begun to use the enclave, as the child of a daemon does. */
void nsgx_roster_note_process(struct nsgx_enclave *enclave)
{
	struct pid *process = get_task_pid(current, PIDTYPE_TGID);

	scoped_guard(mutex, &roster_lock)
		swap(enclave->last_process, process);
	put_pid(process);
}

static pid_t number_if_alive(struct pid *process)
{
	return process && pid_has_task(process, PIDTYPE_TGID) ? pid_vnr(process) : 0;
}

static void describe(const struct nsgx_enclave *enclave, struct nestedsgx_enclave_info *info)
{
	int cpu;

	*info = (struct nestedsgx_enclave_info){
		.id = enclave->id,
		.pid = number_if_alive(enclave->opener) ?: number_if_alive(enclave->last_process),
		.uid = from_kuid_munged(current_user_ns(), enclave->user),
		.size = enclave->size,
		.attributes = enclave->attributes,
		.resident_pages = READ_ONCE(enclave->resident),
		.evicted_pages = READ_ONCE(enclave->evicted),
		.evictions = READ_ONCE(enclave->evictions),
	};
	info->epc_pages = info->resident_pages + 1 + READ_ONCE(enclave->version_array_count) +
			  atomic_long_read(&enclave->tables);
	for_each_possible_cpu(cpu)
		info->entries += READ_ONCE(*per_cpu_ptr(enclave->entries, cpu));
	if (nsgx_enclave_stage(enclave) == NSGX_INITIALIZED) {
		info->attributes |= SGX_ATTR_INIT;
		memcpy(info->mrenclave, enclave->mrenclave, sizeof(info->mrenclave));
		memcpy(info->mrsigner, enclave->mrsigner, sizeof(info->mrsigner));
	}
}

/* Containers often share a user, root above all, and are not to see each other's enclaves. */
static bool is_callers(const struct nsgx_enclave *enclave)
{
	return (uid_eq(enclave->user, current_euid()) || uid_eq(enclave->owner, current_euid())) &&
	       nsgx_is_in_view(enclave->cgroup);
}

/*
 * Describes the first enclave after @info->id that the caller may see. Returns a reference to its
 * control group, or NULL if there is no such enclave.
 */
struct cgroup *nsgx_roster_next(struct nestedsgx_enclave_info *info)
{
	bool sees_all = ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
	struct nsgx_enclave *enclave;
	unsigned long id = info->id;

	guard(mutex)(&roster_lock);
	while ((enclave = xa_find_after(&roster, &id, ULONG_MAX, XA_PRESENT))) {
		if (sees_all || is_callers(enclave)) {
			describe(enclave, info);
			cgroup_get(enclave->cgroup);
			return enclave->cgroup;
		}
	}
	return NULL;
}
