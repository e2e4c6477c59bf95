// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Linux's SGX interface, served by the NestedSGX monitor at VMPL0. See docs/design/driver.md.
 *
 * Paths such as mm/hmm.c in the driver's comments are those of Linux 6.12.
 */
#include <linux/miscdevice.h>
#include <linux/module.h>

#include <asm/cpufeature.h>
#include <asm/sev.h>

#include "entry.h"
#include "exitless.h"
#include "file.h"
#include "monitor.h"
#include "paging.h"

static bool expect_resident;
module_param(expect_resident, bool, 0444);
MODULE_PARM_DESC(expect_resident, "Refuse to load unless the launch is resident");

static struct miscdevice devices[] = {
	{ .minor = MISC_DYNAMIC_MINOR, .name = "nestedsgx", .fops = &nsgx_control_fops },
	{ .minor = MISC_DYNAMIC_MINOR, .name = "sgx_provision", .fops = &nsgx_provision_fops },
	{ .minor = MISC_DYNAMIC_MINOR, .name = "sgx_enclave", .fops = &nsgx_enclave_fops },
};

static void remove_devices(size_t count)
{
	while (count--)
		misc_deregister(&devices[count]);
}

static int __init add_devices(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
		int err = misc_register(&devices[i]);

		if (err) {
			pr_err("cannot make /dev/%s: %pe\n", devices[i].name, ERR_PTR(err));
			remove_devices(i);
			return err;
		}
	}
	return 0;
}

static int __init check_machine(void)
{
	struct nestedsgx_query query = {};
	int err;

	if (cpu_feature_enabled(X86_FEATURE_SGX)) {
		pr_err("Linux's own SGX driver is active: boot with nosgx\n");
		return -EBUSY;
	}
	err = nsgx_errno(nsgx_query(&query));
	if (err)
		return err;
	nsgx_limits = query.monitor;
	if (expect_resident && !nsgx_launch_is_resident()) {
		pr_err("the launch is not resident: the host did not ask for that, or the monitor is too old\n");
		return -ENODEV;
	}
	return nsgx_read_features();
}

static int __init nsgx_init(void)
{
	const struct nestedsgx_monitor_status *monitor = &nsgx_limits;
	int err;

	err = nsgx_svsm_init();
	if (err)
		return err;
	err = check_machine();
	if (err)
		goto exit_svsm;
	err = nsgx_hotplug_init();
	if (err)
		goto exit_svsm;
	err = nsgx_exitless_init();
	if (err)
		goto exit_hotplug;
	/* Before the devices, so that whoever waits for them finds this too. */
	nsgx_node_init();
	err = add_devices();
	if (err)
		goto exit_node;
	/* Last, because queued task work would outlive a module that fails to load. */
	err = nsgx_trap_init();
	if (err)
		goto remove_devices;

	pr_info("monitor %u.%u.%u, %u KiB of EPC, Linux at VMPL%u\n", monitor->version[0],
		monitor->version[1], monitor->version[2], monitor->epc_pages << (PAGE_SHIFT - 10),
		snp_vmpl);
	return 0;

remove_devices:
	remove_devices(ARRAY_SIZE(devices));
exit_node:
	nsgx_node_exit();
	nsgx_exitless_exit();
exit_hotplug:
	nsgx_hotplug_exit();
exit_svsm:
	nsgx_svsm_exit();
	return err;
}
module_init(nsgx_init);

/* Open files and queued task work hold the module, so no enclave is left by now. */
static void __exit nsgx_exit(void)
{
	nsgx_trap_exit();
	remove_devices(ARRAY_SIZE(devices));
	nsgx_node_exit();
	nsgx_exitless_exit();
	nsgx_hotplug_exit();
	nsgx_groups_exit();
	nsgx_svsm_exit();
	/* The last enclaves are freed by a function of this module. */
	rcu_barrier();
}
module_exit(nsgx_exit);

MODULE_DESCRIPTION("Intel SGX enclaves inside an AMD SEV-SNP guest");
MODULE_LICENSE("Dual MIT/GPL");
