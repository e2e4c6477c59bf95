// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Runs an enclave thread until something happens that the application must see. */
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/task_work.h>

#include <asm/enclu.h>
#include <asm/trapnr.h>

#include "entry.h"
#include "exitless.h"
#include "monitor.h"
#include "space.h"
#include "trace.h"
#include "vma.h"
#include "xstate.h"

/*
 * How many round trips of one entry an exitless server may make. A short call meets at most one
 * tick, and so needs two. A longer call continues with VMPL switches on the caller's own CPU, so
 * that it does not keep two CPUs busy.
 */
#define MAX_OFFERS 2

bool nsgx_is_entry_leaf(u64 rax)
{
	return rax == EENTER || rax == ERESUME;
}

static void take_answer(struct nsgx_entry *entry)
{
	const struct nestedsgx_enter *request = &entry->request;

	switch (request->head.status) {
	case NESTEDSGX_STATUS_OK:
		entry->entered |= request->outcome.exit != NESTEDSGX_EXIT_FAULT;
		break;
	case NESTEDSGX_STATUS_BAD_HANDLE:
	case NESTEDSGX_STATUS_UNFINISHED:
		/* The shadow tables are being destroyed, so the binding was stale. Try again. */
		break;
	default:
		nsgx_entry_fail(entry, X86_TRAP_GP);
	}
}

/* Offers the round trip to an exitless server. Returns whether one has made it. */
static bool is_served(struct nsgx_entry *entry)
{
	if (entry->offers == MAX_OFFERS || entry->examined)
		return false;
	if (nsgx_exitless_enter(&entry->request)) {
		entry->offers++;
		return true;
	}
	entry->offers = MAX_OFFERS;
	return false;
}

/**
 * nsgx_entry_attempt() - Make one round trip into the enclave
 * @entry:	the entry; its outcome is NESTEDSGX_EXIT_NONE if it has made none
 *
 * A call that meets no tick and no miss needs nothing more than this. Unless an exitless
 * server makes the round trip, it takes no lock and writes nothing that another CPU uses.
 *
 * Context: Interrupts disabled.
 */
void nsgx_entry_attempt(struct nsgx_entry *entry)
{
	struct nestedsgx_enter *request = &entry->request;
	bool is_eenter = request->registers.rax == EENTER;
	struct nsgx_enclave *enclave;
	int err = 0;

	request->outcome = (struct nestedsgx_outcome){ .exit = NESTEDSGX_EXIT_NONE };
	/*
	 * Send an application's own ERESUME down the slow path, which tells crash.c that the
	 * exception was handled. Such entries are rare.
	 */
	if (request->registers.rax == ERESUME && !entry->entered && !entry->examined)
		return;
	enclave = nsgx_tcs_lookup(request, &entry->tcs_arrival);
	if (!enclave)
		return;

	/*
	 * An AEX has replaced RIP with the AEP. But under AEX-Notify an ERESUME hands RIP to the
	 * enclave as its way back, and the application has not executed the ENCLU at the AEP.
	 */
	if (entry->entered)
		request->registers.rip = entry->return_address;
	else
		entry->return_address = request->registers.rip;

	trace_nestedsgx_entry(enclave, &request->registers);
	/* The enclave gets this vCPU's x87, SSE and AVX registers, and its exit replaces them. */
	nsgx_xstate_begin();
	if (!static_branch_unlikely(&nsgx_exitless) || !is_served(entry)) {
		nsgx_count(monitor_calls);
		err = nsgx_svsm_call(NESTEDSGX_CALL_ENTER, &request->head);
	}
	nsgx_xstate_end();
	if (unlikely(err))
		nsgx_entry_fail(entry, X86_TRAP_GP);
	else
		take_answer(entry);
	/* Once a thread has entered, all its further round trips are ERESUMEs. */
	if (is_eenter && entry->entered)
		this_cpu_inc(*enclave->entries);
	trace_nestedsgx_exit(enclave, &request->outcome);
}

/* The checks that ENCLU makes before it touches the TCS. A failure raises #GP. */
static bool is_well_formed(const struct nestedsgx_registers *registers)
{
	return nsgx_is_entry_leaf(registers->rax) && PAGE_ALIGNED(registers->rbx) &&
	       registers->rbx < NSGX_ADDRESS_LIMIT;
}

/* Handles what the application must not see. Returns false if the outcome is final. */
static bool can_continue(struct nsgx_entry *entry)
{
	const struct nestedsgx_enter *request = &entry->request;

	switch (request->outcome.exit) {
	case NESTEDSGX_EXIT_EEXIT:
		return false;
	case NESTEDSGX_EXIT_INTERRUPT:
		return true;
	case NESTEDSGX_EXIT_NONE:
		if (!is_well_formed(&request->registers))
			nsgx_entry_fail(entry, X86_TRAP_GP);
		else if (nsgx_resolve_miss(entry))
			return true;
		break;
	default:
		if (request->outcome.vector == X86_TRAP_PF && nsgx_resolve_miss(entry))
			return true;
	}
	if (request->outcome.exit == NESTEDSGX_EXIT_EXCEPTION)
		nsgx_crash_note(request->registers.rbx, &request->outcome);
	nsgx_count(exceptions);
	return false;
}

/* Task work counts too, since CPU-time timers fire from it (kernel/time/posix-cpu-timers.c). */
static bool must_return(const struct nsgx_entry *entry)
{
	return signal_pending(current) || (entry->entered && task_work_pending(current));
}

/**
 * nsgx_entry_complete() - Go on from an attempt, through ticks and misses
 * @entry:	the entry
 *
 * The outcome ends as an EEXIT, as an exception or fault for the application,
 * as an interrupt if Linux has work on the way to user mode, or as
 * NESTEDSGX_EXIT_NONE if a signal came before the thread had entered. Nothing
 * has changed then, and the entry starts again after the signal.
 *
 * Context: May sleep. Holds nothing while the enclave runs.
 */
void nsgx_entry_complete(struct nsgx_entry *entry)
{
	struct nestedsgx_registers *registers = &entry->request.registers;

	while (can_continue(entry)) {
		cond_resched();
		if (must_return(entry)) {
			entry->request.outcome = (struct nestedsgx_outcome){
				.exit = entry->entered ? NESTEDSGX_EXIT_INTERRUPT :
							 NESTEDSGX_EXIT_NONE,
			};
			break;
		}
		scoped_guard(irq)
			nsgx_entry_attempt(entry);
	}
	/* An ERESUME of the driver's own that did not enter has left the return address in RIP. */
	if (entry->entered && entry->request.outcome.exit != NESTEDSGX_EXIT_EEXIT)
		registers->rip = registers->rcx;
}
