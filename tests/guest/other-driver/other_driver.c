// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * For tests only: the driver of another release. It meets the monitor with the real driver's code,
 * but with the versions of its parameters. /dev/other_driver knows no request but the status.
 */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "monitor.h"

static uint protocol = NESTEDSGX_PROTOCOL;
module_param(protocol, uint, 0);
static uint protocol_version = NESTEDSGX_PROTOCOL_VERSION;
module_param(protocol_version, uint, 0);
static uint ioctl_version = NESTEDSGX_IOCTL_VERSION;
module_param(ioctl_version, uint, 0);

#undef NESTEDSGX_PROTOCOL
#define NESTEDSGX_PROTOCOL protocol
#undef NESTEDSGX_PROTOCOL_VERSION
#define NESTEDSGX_PROTOCOL_VERSION protocol_version
#include "svsm.c"

static long other_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct nestedsgx_ioc_status __user *status = (void __user *)argument;

	if (command != NESTEDSGX_IOC_STATUS)
		return -ENOIOCTLCMD;
	if (clear_user(status, sizeof(*status)))
		return -EFAULT;
	return put_user(ioctl_version, &status->driver.ioctl_version);
}

static const struct file_operations other_fops = {
	.owner		= THIS_MODULE,
	.unlocked_ioctl	= other_ioctl,
};

static struct miscdevice other_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "other_driver",
	.fops	= &other_fops,
};

static int __init other_init(void)
{
	int err = nsgx_svsm_init();

	if (err)
		return err;
	nsgx_svsm_exit();
	return misc_register(&other_device);
}
module_init(other_init);

static void __exit other_exit(void)
{
	misc_deregister(&other_device);
}
module_exit(other_exit);

MODULE_DESCRIPTION("Test that parts of different releases refuse each other by name");
MODULE_LICENSE("Dual MIT/GPL");
