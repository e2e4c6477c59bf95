/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The ioctls of /dev/backing_store. */
#ifndef BACKING_STORE_H
#define BACKING_STORE_H

#include <linux/ioctl.h>

#include "nestedsgx_abi.h"

/* All that the guest keeps of an evicted page. */
struct evicted_page {
	struct nestedsgx_pcmd pcmd;
	__u8 content[4096];
};

struct backing_store_access {
	__u64 enclave_fd;
	__u64 address;
	__u64 page;	/* Points at a struct evicted_page. */
};

/* Both give ENOENT unless the page at that address is evicted. */
#define BACKING_STORE_READ	_IOW('b', 0, struct backing_store_access)
#define BACKING_STORE_WRITE	_IOW('b', 1, struct backing_store_access)

#endif
