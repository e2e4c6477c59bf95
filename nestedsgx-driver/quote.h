/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Part of layer 7: the ioctls of /dev/nestedsgx for attestation. */
#ifndef NSGX_QUOTE_H
#define NSGX_QUOTE_H

#include "nestedsgx_abi.h"

int nsgx_target_info(const struct nestedsgx_ioc_target_info __user *user_argument);
int nsgx_quote(struct nestedsgx_ioc_quote __user *user_argument);
int nsgx_refresh_report(void);

#endif
