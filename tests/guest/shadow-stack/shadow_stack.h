/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The ioctl of /dev/shadow_stack. */
#ifndef SHADOW_STACK_H
#define SHADOW_STACK_H

#include <linux/ioctl.h>

/* Marks the caller's anonymous mapping that starts at the argument. */
#define SHADOW_STACK_MARK	_IO('s', 0)

#endif
