/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Layer 1: calls to the monitor at VMPL0, and what it offers. */
#ifndef NSGX_MONITOR_H
#define NSGX_MONITOR_H

#include <linux/percpu.h>

#include "nestedsgx_abi.h"
#include "result.h"
#include "share.h"

/* Only the counters of this structure are used. */
DECLARE_PER_CPU(struct nestedsgx_driver_status, nsgx_counters);

#define nsgx_count(counter) this_cpu_inc(nsgx_counters.counter)

/* The monitor's state when the module was loaded. Its counters are not used. */
extern struct nestedsgx_monitor_status nsgx_limits;

/* Whether every enclave is wholly mapped, with neither paging nor SGX2: see resident.c. */
static inline bool nsgx_launch_is_resident(void)
{
	return nsgx_limits.features & NESTEDSGX_FEATURE_RESIDENT;
}

/* svsm.c */
int nsgx_svsm_init(void);
void nsgx_svsm_exit(void);
int nsgx_svsm_call(u32 call, struct nestedsgx_head *request);

/* monitor.c */
nsgx_result_t __nsgx_call(u32 call, struct nestedsgx_head *request, size_t size);
nsgx_result_t nsgx_refused(const char *what, const struct nestedsgx_head *request,
			   nsgx_result_t result);
__printf(1, 2) void nsgx_log(const char *format, ...);

#define nsgx_call(call, request) \
	__nsgx_call(NESTEDSGX_CALL_##call, &(request)->head, sizeof(*(request)))

/* Logs the driver's own reason for a refusal and evaluates to @err, an errno or a result. */
#define nsgx_refuse(err, leaf, format, ...) \
	(nsgx_log(leaf " refused: " format, ##__VA_ARGS__), (err))

/* epc.c */
nsgx_result_t nsgx_query(struct nestedsgx_query *query);
bool nsgx_epc_promise(void);
void nsgx_epc_end_promises(u32 pages);
nsgx_result_t __nsgx_call_taking(u32 call, struct nestedsgx_head *request, size_t size, u32 pages);
nsgx_result_t __nsgx_call_taking_one(struct nsgx_share *share, u32 call,
				     struct nestedsgx_head *request, size_t size);
nsgx_result_t __nsgx_call_taking_each(struct nsgx_share *share, u32 call,
				      struct nestedsgx_head *request, size_t size, u32 *count,
				      const u32 *done);

/*
 * Every call that can allocate EPC pages must use one of these macros, so that it cannot take a
 * page that epc.c has promised. The exception is the EADD that sends a queue, whose pages those
 * are. The last two also charge the pages to a share, and the caller of the first does so itself.
 */
#define nsgx_call_taking(call, request, pages) \
	__nsgx_call_taking(NESTEDSGX_CALL_##call, &(request)->head, sizeof(*(request)), pages)
#define nsgx_call_taking_one(share, call, request) \
	__nsgx_call_taking_one(share, NESTEDSGX_CALL_##call, &(request)->head, sizeof(*(request)))
#define nsgx_call_taking_each(share, call, request)				\
	__nsgx_call_taking_each(share, NESTEDSGX_CALL_##call, &(request)->head,	\
				sizeof(*(request)), &(request)->count, &(request)->done)

/* features.c */
int nsgx_read_features(void);
bool nsgx_offers(const char *leaf, u64 attributes, u64 xfrm, u32 miscselect);
bool nsgx_offers_sgx2(const char *what);

/* node.c */
void nsgx_node_init(void);
void nsgx_node_exit(void);

/* hotplug.c */
int nsgx_hotplug_init(void);
void nsgx_hotplug_exit(void);

#endif
