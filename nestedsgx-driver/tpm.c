// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The module nestedsgx_tpm: a TPM chip for the SVSM's vTPM protocol, on kernels without Linux's own
 * tpm_svsm. It needs nothing of the SGX driver. Where there is no vTPM it loads and does nothing,
 * so that a guest can load it at every boot.
 */
#include <linux/cc_platform.h>
#include <linux/device.h>
#include <linux/irqflags.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/tpm.h>
#include <linux/version.h>

#include "vmgexit.h"

/* From chapter 8 of the SVSM specification. */
#define VTPM_QUERY		(2ULL << 32 | 0)
#define VTPM_COMMAND		(2ULL << 32 | 1)
#define VTPM_SEND_COMMAND	8

/* Linux exports these two, but declares them in drivers/char/tpm/tpm.h, which it does not install. */
struct tpm_chip *tpm_chip_alloc(struct device *parent, const struct tpm_class_ops *ops);
int tpm_chip_register(struct tpm_chip *chip);

/* The TPM core lets only one command at a time reach a chip, so one buffer is enough. */
static union {
	struct {
		u32 platform_command;
		u8 locality;
		u32 length;
		u8 bytes[PAGE_SIZE - 9];
	} __packed request;
	struct {
		u32 length;
		u8 bytes[PAGE_SIZE - 4];
	} response;
} *buffer;

static struct device *parent;
static struct tpm_chip *chip;

/* Makes one call. Returns -EAGAIN if the monitor's tick has ended it, and the rest is still to do. */
static int call(u64 rax, u64 *rcx)
{
	struct svsm_ca *calling_area;

	guard(irqsave)();
	calling_area = nsgx_calling_area();
	for (int attempt = 0; attempt < NSGX_MAX_ATTEMPTS; attempt++) {
		if (!nsgx_try_call(calling_area, &rax, rcx, NULL))
			continue;
		switch ((u32)rax) {
		case SVSM_SUCCESS:
			return 0;
		case SVSM_ERR_INCOMPLETE:
			return -EAGAIN;
		case SVSM_ERR_BUSY:
			return -EBUSY;
		default:
			return -EIO;
		}
	}
	return -EIO;
}

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 17, 0)
static int vtpm_send(struct tpm_chip *chip, u8 *command, size_t room, size_t length)
#else
static int vtpm_send(struct tpm_chip *chip, u8 *command, size_t length)
#endif
{
	u64 rcx;
	int err;

	if (length > sizeof(buffer->request.bytes))
		return -E2BIG;
	buffer->request.platform_command = VTPM_SEND_COMMAND;
	buffer->request.locality = 0;
	buffer->request.length = length;
	memcpy(buffer->request.bytes, command, length);

	/* An RSA key takes many ticks, and other tasks get the CPU between them. */
	do {
		cond_resched();
		rcx = __pa(buffer);
		err = call(VTPM_COMMAND, &rcx);
	} while (err == -EAGAIN);
	return err;
}

static int vtpm_recv(struct tpm_chip *chip, u8 *response, size_t room)
{
	u32 length = buffer->response.length;

	if (length > min(room, sizeof(buffer->response.bytes)))
		return -E2BIG;
	memcpy(response, buffer->response.bytes, length);
	return length;
}

static const struct tpm_class_ops vtpm_ops = {
	.flags = TPM_OPS_AUTO_STARTUP,
	.send = vtpm_send,
	.recv = vtpm_recv,
};

static bool __init is_offered(void)
{
	u64 commands = 0;
	int err;

	if (!cc_platform_has(CC_ATTR_GUEST_SEV_SNP) || !snp_vmpl)
		return false;
	err = call(VTPM_QUERY, &commands);
	return !err && commands & BIT_ULL(VTPM_SEND_COMMAND);
}

static int __init vtpm_init(void)
{
	int err = -ENOMEM;

	if (!IS_ENABLED(CONFIG_TCG_TPM) || IS_ENABLED(CONFIG_TCG_SVSM) || !is_offered())
		return 0;

	parent = root_device_register(KBUILD_MODNAME);
	if (IS_ERR(parent))
		return PTR_ERR(parent);
	buffer = (void *)get_zeroed_page(GFP_KERNEL);
	if (!buffer)
		goto unregister_parent;
	chip = tpm_chip_alloc(parent, &vtpm_ops);
	err = PTR_ERR_OR_ZERO(chip);
	if (err)
		goto free_buffer;

	/* With TPM_CHIP_FLAG_IRQ, the core takes the response to be ready when send() returns. */
	chip->flags |= TPM_CHIP_FLAG_TPM2 | TPM_CHIP_FLAG_IRQ;
	err = tpm_chip_register(chip);
	if (!err)
		return 0;
	pr_err("the vTPM does not answer; the monitor has said why on the serial console\n");
	err = -EIO;

	put_device(&chip->dev);
free_buffer:
	free_page((unsigned long)buffer);
unregister_parent:
	root_device_unregister(parent);
	return err;
}

/*
 * There is no exit function. Unregistering a chip sends TPM2_Shutdown, and a file that is still
 * open would outlive the module.
 */
module_init(vtpm_init);

MODULE_DESCRIPTION("The vTPM of an SVSM in an AMD SEV-SNP guest");
MODULE_LICENSE("Dual MIT/GPL");
