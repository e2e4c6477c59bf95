/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Part of layer 7: entries that another vCPU, waiting in the monitor, makes for the caller. */
#ifndef NSGX_EXITLESS_H
#define NSGX_EXITLESS_H

#include <linux/jump_label.h>

#include "nestedsgx_abi.h"

/* On while the module's parameter `exitless` is above zero. */
DECLARE_STATIC_KEY_FALSE(nsgx_exitless);

int nsgx_exitless_init(void);
void nsgx_exitless_exit(void);
bool nsgx_exitless_enter(struct nestedsgx_enter *request);

#endif
