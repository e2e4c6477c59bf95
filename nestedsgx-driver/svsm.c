// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The SGX protocol's calls to the SVSM, and the check of that protocol's version. */
#include <linux/cc_platform.h>
#include <linux/irqflags.h>
#include <linux/printk.h>
#include <linux/string.h>

#include <asm/pgtable_types.h>
#include <asm/sev.h>

#include "monitor.h"
#include "vmgexit.h"

/* How far to look for the versions that a monitor serves, once it has refused ours. */
#define MAX_PROTOCOL_VERSION		255

/* A power of two, so that an aligned block lies within one page. */
#define BLOCK_SIZE_MAX			512

/*
 * Each CPU has a buffer for requests, since they live on kernel stacks, which are not physically
 * contiguous.
 */
struct svsm_cpu {
	u8 block[BLOCK_SIZE_MAX - 2 * sizeof(u64)];
	phys_addr_t block_address;
	struct svsm_ca *calling_area;
} __aligned(BLOCK_SIZE_MAX);

static struct svsm_cpu __percpu *svsm_cpus;

/* Looks the calling area up on first use, which covers CPUs that come online later. */
static struct svsm_cpu *this_svsm_cpu(void)
{
	struct svsm_cpu *cpu = this_cpu_ptr(svsm_cpus);

	lockdep_assert_irqs_disabled();
	if (unlikely(!cpu->calling_area)) {
		cpu->calling_area = nsgx_calling_area();
		cpu->block_address = slow_virt_to_phys(cpu->block);
	}
	return cpu;
}

static int call_on(struct svsm_cpu *cpu, u64 rax, u64 *rcx)
{
	u64 result = rax;

	for (int attempt = 0; attempt < NSGX_MAX_ATTEMPTS; attempt++) {
		if (!nsgx_try_call(cpu->calling_area, &result, rcx, NULL))
			continue;
		if (likely((u32)result == SVSM_SUCCESS))
			return 0;
		pr_err_ratelimited("SVSM call %#llx failed with %#x\n", rax, (u32)result);
		return -EIO;
	}
	pr_err_ratelimited("the host does not run the SVSM for call %#llx\n", rax);
	return -EIO;
}

/**
 * nsgx_svsm_call() - Make one round trip to the monitor
 * @call:	one of NESTEDSGX_CALL_*
 * @request:	the call's block, with its size filled in
 *
 * Context: Interrupts disabled, but not NMI. It lasts up to a tick of the monitor.
 * Return: 0 if @request holds the monitor's answer, or -EIO.
 */
int nsgx_svsm_call(u32 call, struct nestedsgx_head *request)
{
	struct svsm_cpu *cpu = this_svsm_cpu();
	u64 rcx = cpu->block_address;
	size_t size = request->size;
	void *block = request;
	int err;

	if (WARN_ON_ONCE(size > sizeof(cpu->block)))
		return -EIO;

	memcpy(cpu->block, block, size);
	err = call_on(cpu, (u64)NESTEDSGX_PROTOCOL << 32 | call, &rcx);
	if (!err)
		memcpy(block, cpu->block, size);
	return err;
}

/* Returns the highest version served in the upper half and the lowest in the lower, or 0. */
static u64 query_protocol(u32 version)
{
	u64 rcx = (u64)NESTEDSGX_PROTOCOL << 32 | version;

	guard(irqsave)();
	return call_on(this_svsm_cpu(), NSGX_QUERY_PROTOCOL, &rcx) ? 0 : rcx;
}

static int __init check_protocol(u32 needed)
{
	u64 served = 0;

	if (query_protocol(needed))
		return 0;

	/* An SVSM tells its versions only to a caller that names one of them. */
	for (u32 version = 1; !served && version <= MAX_PROTOCOL_VERSION; version++)
		served = query_protocol(version);
	if (!served)
		pr_err("the SVSM does not offer the NestedSGX protocol (%#x): boot the NestedSGX image\n",
		       NESTEDSGX_PROTOCOL);
	else
		pr_err("this driver needs protocol version %u, and the monitor offers %u to %u: upgrade %s\n",
		       needed, lower_32_bits(served), upper_32_bits(served),
		       needed > upper_32_bits(served) ? "the monitor's image" : "the driver");
	return -ENODEV;
}

int __init nsgx_svsm_init(void)
{
	int err;

	if (!cc_platform_has(CC_ATTR_GUEST_SEV_SNP)) {
		pr_err("this machine is not an SEV-SNP guest\n");
		return -ENODEV;
	}
	if (!snp_vmpl) {
		pr_err("Linux runs at VMPL0, so there is no SVSM: boot the NestedSGX image\n");
		return -ENODEV;
	}

	svsm_cpus = alloc_percpu(struct svsm_cpu);
	if (!svsm_cpus)
		return -ENOMEM;

	err = check_protocol(NESTEDSGX_PROTOCOL_VERSION);
	if (err)
		free_percpu(svsm_cpus);
	return err;
}

void nsgx_svsm_exit(void)
{
	free_percpu(svsm_cpus);
}
