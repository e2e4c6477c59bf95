// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * For tests only: CPU 0 switches an idle PCI device's memory decoding off and
 * on, which makes QEMU rebuild its memory map. The other CPUs meanwhile read a
 * register that never changes, and take timer interrupts.
 *
 * Loading fails if a read went to the wrong device, and never ends if a CPU
 * has lost an EOI.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/delay.h>
#include <linux/io.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/sizes.h>
#include <linux/workqueue.h>

#define HPET_CAPABILITIES 0xfed00000
/* The host bridge's register that places the ECAM, and its fields. */
#define PCIEXBAR 0x60
#define PCIEXBAR_ENABLED 1
#define PCIEXBAR_BASE GENMASK_ULL(35, 28)
/* Nothing else is here, and the address needs both halves of PCIEXBAR. */
#define ELSEWHERE (32ULL * SZ_1G)

static char *way = "";
module_param(way, charp, 0);
MODULE_PARM_DESC(way, "How to write: ports, ecam, or moved-ecam");
static unsigned int slot;
module_param(slot, uint, 0);
MODULE_PARM_DESC(slot, "The idle device's slot on bus 0");
static unsigned int rounds;
module_param(rounds, uint, 0);
MODULE_PARM_DESC(rounds, "How often to switch its decoding off and on");

static struct pci_dev *device, *bridge;
static void __iomem *hpet;
static u32 capabilities;
static atomic_long_t reads, wrong_reads;

static int watch(void *unused)
{
	while (!kthread_should_stop()) {
		for (int i = 0; i < 1000; i++) {
			if (readl(hpet) != capabilities)
				atomic_long_inc(&wrong_reads);
			atomic_long_inc(&reads);
		}
		usleep_range(100, 100);
	}
	return 0;
}

/* Writes through @ecam, the device's page of it, or else through the ports. */
static bool set_command(void __iomem *ecam, u16 command)
{
	u16 result;

	if (ecam)
		writew(command, ecam + PCI_COMMAND);
	else
		pci_write_config_word(device, PCI_COMMAND, command);
	pci_read_config_word(device, PCI_COMMAND, &result);
	return result == command;
}

static long toggle(void *ecam)
{
	u16 command;

	pci_read_config_word(device, PCI_COMMAND, &command);
	if (!(command & PCI_COMMAND_MEMORY))
		return -ENXIO;
	for (unsigned int i = 0; i < rounds; i++) {
		if (!set_command((void __force __iomem *)ecam, command & ~PCI_COMMAND_MEMORY) ||
		    !set_command((void __force __iomem *)ecam, command)) {
			pr_err("a write had no effect\n");
			return -EIO;
		}
		cond_resched();
	}
	return 0;
}

static int toggle_while_watching(void __iomem *ecam)
{
	struct task_struct **watchers = kcalloc(nr_cpu_ids, sizeof(*watchers), GFP_KERNEL);
	int cpu, error = 0;

	if (!watchers)
		return -ENOMEM;
	for_each_online_cpu(cpu) {
		if (cpu != 0)
			watchers[cpu] = kthread_run_on_cpu(watch, NULL, cpu, "remap/%u");
		error = error ?: PTR_ERR_OR_ZERO(watchers[cpu]);
	}
	error = error ?: work_on_cpu(0, toggle, (void __force *)ecam);
	for_each_online_cpu(cpu) {
		if (!IS_ERR_OR_NULL(watchers[cpu]))
			kthread_stop(watchers[cpu]);
	}
	kfree(watchers);

	pr_info("%s: %ld of %ld reads went wrong\n", way, atomic_long_read(&wrong_reads),
		atomic_long_read(&reads));
	if (atomic_long_read(&wrong_reads) || !atomic_long_read(&reads))
		return -EIO;
	return error;
}

static u64 read_pciexbar(void)
{
	u32 low, high;

	pci_read_config_dword(bridge, PCIEXBAR, &low);
	pci_read_config_dword(bridge, PCIEXBAR + 4, &high);
	return (u64)high << 32 | low;
}

static void write_pciexbar(u64 value)
{
	pci_write_config_dword(bridge, PCIEXBAR, 0);
	pci_write_config_dword(bridge, PCIEXBAR + 4, upper_32_bits(value));
	pci_write_config_dword(bridge, PCIEXBAR, lower_32_bits(value));
}

static int toggle_through_ecam(bool moved)
{
	u64 usual = read_pciexbar();
	u64 base = moved ? ELSEWHERE : usual & PCIEXBAR_BASE;
	void __iomem *ecam = ioremap(base + device->devfn * PCI_CFG_SPACE_EXP_SIZE,
				     PCI_CFG_SPACE_EXP_SIZE);
	int error;

	if (!ecam)
		return -ENOMEM;
	/* The emulator must take back what it has mapped here before the move. */
	readw(ecam);
	write_pciexbar(base | PCIEXBAR_ENABLED);
	error = toggle_while_watching(ecam);
	write_pciexbar(usual);
	iounmap(ecam);
	return error;
}

static int __init remap_init(void)
{
	int error = -EINVAL;

	bridge = pci_get_domain_bus_and_slot(0, 0, 0);
	device = pci_get_domain_bus_and_slot(0, 0, PCI_DEVFN(slot, 0));
	hpet = ioremap(HPET_CAPABILITIES, sizeof(capabilities));
	if (bridge && device && hpet) {
		capabilities = readl(hpet);
		if (!strcmp(way, "ports"))
			error = toggle_while_watching(NULL);
		else if (!strcmp(way, "ecam") || !strcmp(way, "moved-ecam"))
			error = toggle_through_ecam(!strcmp(way, "moved-ecam"));
	}
	iounmap(hpet);
	pci_dev_put(device);
	pci_dev_put(bridge);
	return error;
}
module_init(remap_init);

static void __exit remap_exit(void)
{
}
module_exit(remap_exit);

MODULE_DESCRIPTION("Test that MMIO reaches its device while QEMU's memory map changes");
MODULE_LICENSE("Dual MIT/GPL");
