/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Layer 1: the tracepoints. Each is a patched-out jump until it is enabled. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM nestedsgx

#if !defined(NSGX_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define NSGX_TRACE_H

#include <linux/tracepoint.h>

#include <asm/enclu.h>

#include "enclave.h"

TRACE_EVENT(nestedsgx_entry,
	TP_PROTO(const struct nsgx_enclave *enclave, const struct nestedsgx_registers *registers),
	TP_ARGS(enclave, registers),
	TP_STRUCT__entry(
		__field(u64, enclave)
		__field(u64, tcs)
		__field(u32, leaf)
	),
	TP_fast_assign(
		__entry->enclave = enclave->id;
		__entry->tcs = registers->rbx;
		__entry->leaf = registers->rax;
	),
	TP_printk("enclave=%llu tcs=%#llx leaf=%s", __entry->enclave, __entry->tcs,
		  __print_symbolic(__entry->leaf, { EENTER, "EENTER" }, { ERESUME, "ERESUME" }))
);

TRACE_EVENT(nestedsgx_exit,
	TP_PROTO(const struct nsgx_enclave *enclave, const struct nestedsgx_outcome *outcome),
	TP_ARGS(enclave, outcome),
	TP_STRUCT__entry(
		__field(u64, enclave)
		__field(u64, address)
		__field(u32, exit)
		__field(u32, vector)
	),
	TP_fast_assign(
		__entry->enclave = enclave->id;
		__entry->address = outcome->address;
		__entry->exit = outcome->exit;
		__entry->vector = outcome->vector;
	),
	TP_printk("enclave=%llu exit=%s vector=%u address=%#llx", __entry->enclave,
		  __print_symbolic(__entry->exit,
				   { NESTEDSGX_EXIT_NONE, "none" },
				   { NESTEDSGX_EXIT_EEXIT, "EEXIT" },
				   { NESTEDSGX_EXIT_INTERRUPT, "interrupt" },
				   { NESTEDSGX_EXIT_EXCEPTION, "exception" },
				   { NESTEDSGX_EXIT_FAULT, "fault" }),
		  __entry->vector, __entry->address)
);

TRACE_EVENT(nestedsgx_eviction,
	TP_PROTO(const struct nsgx_enclave *enclave, u32 pages, const struct nsgx_enclave *needy),
	TP_ARGS(enclave, pages, needy),
	TP_STRUCT__entry(
		__field(u64, enclave)
		__field(u64, needy)
		__field(u32, pages)
	),
	TP_fast_assign(
		__entry->enclave = enclave->id;
		__entry->needy = needy ? needy->id : 0;
		__entry->pages = pages;
	),
	TP_printk("enclave=%llu pages=%u needy=%llu", __entry->enclave, __entry->pages,
		  __entry->needy)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
