// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Keeps a processor from going offline twice, which would make Linux panic.
 *
 * An offline processor waits in sev_es_ap_hlt_loop() (arch/x86/coco/sev/core.c), and holds its GHCB
 * there. Under SNP it is restarted from a new VMSA, so that function never returns the GHCB. After
 * one such restart the processor works on its backup GHCB. After a second it has none, and its next
 * #VC ends in "GHCB and Backup GHCB are already in use".
 */
#include <linux/cpu.h>
#include <linux/cpuhotplug.h>
#include <linux/module.h>

#include "monitor.h"

/* The processors that have been offline. Linux's hotplug lock protects it. */
static struct cpumask spent;
static enum cpuhp_state state;

static int before_offline(unsigned int cpu)
{
	if (cpumask_test_and_set_cpu(cpu, &spent)) {
		nsgx_log("CPU %u stays online: it has been offline once, and under SEV-SNP Linux would panic at its next return, for lack of a GHCB",
			 cpu);
		return -EBUSY;
	}
	/* A module that was loaded again would not know. */
	__module_get(THIS_MODULE);
	return 0;
}

int __init nsgx_hotplug_init(void)
{
	cpus_read_lock();
	/* These may never have run, but Linux does not tell a module which. */
	cpumask_andnot(&spent, cpu_present_mask, cpu_online_mask);
	state = cpuhp_setup_state_nocalls_cpuslocked(CPUHP_AP_ONLINE_DYN, "nestedsgx:online", NULL,
						     before_offline);
	cpus_read_unlock();
	return min_t(int, state, 0);
}

void nsgx_hotplug_exit(void)
{
	cpuhp_remove_state_nocalls(state);
}
