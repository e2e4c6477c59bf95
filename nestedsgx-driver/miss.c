// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The page-fault handler of the shadow tables. It gives an enclave what the
 * process's mappings would give it on SGX, and the same faults where they would not.
 *
 * Everything here runs under mmap_lock, held for reading. A step that had to
 * let go of it, or to make room in the EPC, returns -EAGAIN, and the handler
 * starts over. Otherwise a step returns an enum nsgx_fault.
 */
#include <linux/file.h>
#include <linux/hmm.h>
#include <linux/io.h>
#include <linux/pagemap.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include <asm/enclu.h>
#include <asm/trap_pf.h>
#include <asm/trapnr.h>

#include "entry.h"
#include "monitor.h"
#include "paging.h"
#include "space.h"
#include "vma.h"

/**
 * struct access - An access under examination
 * @address:	its page
 * @error_code:	its #PF error code, which tells what kind it is
 * @vma:	the mapping there, once check_vma() has found it
 */
struct access {
	unsigned long address;
	unsigned long error_code;
	struct vm_area_struct *vma;
};

static unsigned long window_start(const struct access *access)
{
	return max(ALIGN_DOWN(access->address, NSGX_WINDOW_SIZE), access->vma->vm_start);
}

static unsigned long window_end(const struct access *access)
{
	return min(ALIGN(access->address + 1, NSGX_WINDOW_SIZE), access->vma->vm_end);
}

/* Only a real access grows a stack; fixup_user_fault() does not. */
static int grow_stack(unsigned long address)
{
	size_t missing;

	mmap_read_unlock(current->mm);
	missing = fault_in_readable((char __user *)address, 1);
	mmap_read_lock(current->mm);
	return missing ? NSGX_FAULT_UNMAPPED : -EAGAIN;
}

static int check_vma(struct access *access)
{
	vm_flags_t any_of = VM_ACCESS_FLAGS;
	struct vm_area_struct *vma;

	access->vma = NULL;
	vma = access->address < NSGX_ADDRESS_LIMIT ? find_vma(current->mm, access->address) : NULL;
	if (!vma)
		return NSGX_FAULT_UNMAPPED;
	if (access->address < vma->vm_start)
		return vma->vm_flags & VM_GROWSDOWN ? grow_stack(access->address) :
						      NSGX_FAULT_UNMAPPED;

	access->vma = vma;
	if (access->error_code & X86_PF_WRITE)
		any_of = VM_WRITE;
	else if (access->error_code & X86_PF_INSTR)
		any_of = VM_EXEC;
	return vma->vm_flags & any_of ? NSGX_FAULT_NONE : NSGX_FAULT_FORBIDDEN;
}

/* Turns an errno into the result of a step. No enclave's lock is held. */
static int conclude(struct nsgx_enclave *enclave, int err)
{
	err = nsgx_make_room(enclave, err);
	if (err == -EAGAIN || err == -EINTR)
		return -EAGAIN;
	return err ? NSGX_FAULT_NO_PAGE : NSGX_FAULT_NONE;
}

/* Loads the enclave's page for an access, or adds one as Linux would on a fault. */
static struct nsgx_page *get_page_for(const struct access *access)
{
	return nsgx_page_get(nsgx_vma_enclave(access->vma), access->address,
			     access->vma->vm_flags, true);
}

static int create_space(struct vm_area_struct *vma)
{
	struct nsgx_enclave *enclave = nsgx_vma_enclave(vma);
	struct file *file = get_file(vma->vm_file);
	int err;

	mmap_read_unlock(current->mm);
	err = nsgx_space_create(enclave);
	fput(file);
	mmap_read_lock(current->mm);
	/* Any pending signal keeps a process from getting its first notifier. */
	return err && err != -EINTR ? NSGX_FAULT_NO_PAGE : -EAGAIN;
}

/* ENCLU writes to its TCS. The mapping there says which enclave is meant. */
static int bind_tcs(struct access *tcs, struct nsgx_space **space, u64 *arrival)
{
	struct nsgx_enclave *enclave;
	int err, fault = check_vma(tcs);
	struct nsgx_page *page;

	if (fault)
		return fault;
	enclave = nsgx_vma_enclave(tcs->vma);
	if (!enclave)
		return NSGX_FAULT_EPCM;

	mutex_lock(&enclave->lock);
	*space = nsgx_space_find(enclave, current->mm);
	page = get_page_for(tcs);
	err = PTR_ERR_OR_ZERO(page);
	if (!err && *space) {
		*arrival = page->arrival;
		err = nsgx_tcs_bind(*space, page);
	}
	mutex_unlock(&enclave->lock);

	return err || *space ? conclude(enclave, err) : create_space(tcs->vma);
}

/* Changes to an enclave's mappings begin under mmap_lock, so none can race with this. */
static int map_enclave_window(struct nsgx_space *space, const struct access *access)
{
	struct nestedsgx_map_entry mapping = {
		.kind = NESTEDSGX_FRAME_KIND_EPC,
		.access = NESTEDSGX_ACCESS_READ | (access->vma->vm_flags & VM_ACCESS_FLAGS),
	};
	struct nsgx_window *window = nsgx_fill_begin(space, access->address);
	struct nsgx_page *page;
	unsigned long index;

	static_assert(NESTEDSGX_ACCESS_WRITE == VM_WRITE && NESTEDSGX_ACCESS_EXECUTE == VM_EXEC);
	if (!window)
		return -ENOMEM;
	xa_for_each_range(&space->enclave->pages, index, page, PFN_DOWN(window_start(access)),
			  PFN_DOWN(window_end(access)) - 1) {
		if (!page->resident || page->type != SGX_PAGE_TYPE_REG ||
		    !nsgx_page_allows(page, access->vma->vm_flags))
			continue;
		mapping.linear = page->address;
		mapping.frame = page->epc_page;
		nsgx_fill_stage(space, window, &mapping, page->address == access->address);
	}
	return nsgx_fill_end(space, window, access->address);
}

/* Returns an errno. */
static int fill_from_enclave(struct nsgx_space *space, const struct access *access, u32 *epc_page)
{
	struct nsgx_page *page;
	bool is_new;

	guard(mutex)(&space->enclave->lock);
	is_new = !nsgx_page_at(space->enclave, access->address);
	page = get_page_for(access);
	if (IS_ERR(page))
		return PTR_ERR(page);
	*epc_page = page->epc_page;
	nsgx_count(epc_faults);
	/* These cannot be mapped. EACCEPT, or the final fault, needs only their number. */
	if (is_new || page->type != SGX_PAGE_TYPE_REG)
		return 0;
	return map_enclave_window(space, access);
}

/* The space's lock holds invalidations off, which keeps the frames in @snapshot in place. */
static void stage_snapshot(struct nsgx_space *space, struct nsgx_window *window,
			   const struct hmm_range *snapshot)
{
	struct nestedsgx_map_entry mapping = { .kind = NESTEDSGX_FRAME_KIND_GUEST };
	const unsigned long *pfn = snapshot->hmm_pfns;

	for (mapping.linear = snapshot->start; mapping.linear < snapshot->end;
	     mapping.linear += PAGE_SIZE, pfn++) {
		bool write = *pfn & HMM_PFN_WRITE;
		struct page *page;

		if (!(*pfn & HMM_PFN_VALID) || nsgx_enclave_contains(space->enclave, mapping.linear))
			continue;
		page = hmm_pfn_to_page(*pfn);
		mapping.frame = page_to_phys(page);
		mapping.access = NESTEDSGX_ACCESS_READ | (write ? NESTEDSGX_ACCESS_WRITE : 0);
		/* Linux will not see the enclave's stores, and invalidates before it cleans. */
		if (nsgx_fill_stage(space, window, &mapping, false) && write &&
		    !folio_test_dirty(page_folio(page)))
			folio_mark_dirty(page_folio(page));
	}
}

/* The processor lets such memory be read, but Linux's helpers allow only writes to it. */
static bool is_write_only(const struct vm_area_struct *vma)
{
	return (vma->vm_flags & (VM_READ | VM_WRITE)) == VM_WRITE;
}

/*
 * Fills in @snapshot from Linux's page tables. HMM refuses write-only memory, so
 * there it gets only the page of the access. Returns -EBUSY to have it taken again.
 */
static int take_snapshot(struct hmm_range *snapshot, const struct access *access)
{
	struct page *page;
	long got;

	if (!is_write_only(access->vma))
		return hmm_range_fault(snapshot);

	got = get_user_pages(access->address, 1, FOLL_WRITE, &page);
	if (got != 1)
		return got == -EINTR || got == -ENOMEM ? -EBUSY : -EFAULT;
	snapshot->hmm_pfns[PFN_DOWN(access->address - snapshot->start)] =
		page_to_pfn(page) | HMM_PFN_VALID | HMM_PFN_WRITE;
	/* As for HMM's, the notifier's sequence tells whether the frame is still the page's. */
	put_page(page);
	return 0;
}

/* Copies what Linux's page tables hold around the access, which has been faulted in. */
static int mirror_window(struct nsgx_space *space, const struct access *access)
{
	unsigned long *pfns __free(kfree) = kcalloc(NSGX_WINDOW_PAGES, sizeof(*pfns), GFP_KERNEL);
	struct hmm_range snapshot = {
		.notifier = &space->notifier,
		.start = window_start(access),
		.end = window_end(access),
		.hmm_pfns = pfns,
	};
	struct nsgx_window *window;
	bool stale;
	int err;

	if (!pfns)
		return NSGX_FAULT_NO_PAGE;
	snapshot.notifier_seq = mmu_interval_read_begin(&space->notifier);
	err = take_snapshot(&snapshot, access);
	if (err == -EBUSY)
		return -EAGAIN;
	if (err || pfns[PFN_DOWN(access->address - snapshot.start)] & HMM_PFN_ERROR) {
		nsgx_log("An enclave cannot use the memory at %#lx: it is a device's or the kernel's",
			 access->address);
		return NSGX_FAULT_NO_PAGE;
	}

	window = nsgx_fill_begin(space, access->address);
	if (!window)
		return NSGX_FAULT_NO_PAGE;
	stale = mmu_interval_read_retry(&space->notifier, snapshot.notifier_seq);
	if (!stale)
		stage_snapshot(space, window, &snapshot);
	err = nsgx_fill_end(space, window, access->address);
	if (err)
		return conclude(space->enclave, err);
	if (stale)
		return -EAGAIN;
	nsgx_count(host_faults);
	return NSGX_FAULT_NONE;
}

static int fill_from_process(struct nsgx_space *space, const struct access *access)
{
	bool write = access->error_code & X86_PF_WRITE || is_write_only(access->vma);
	unsigned int flags = FAULT_FLAG_USER | (write ? FAULT_FLAG_WRITE : 0);
	struct access ahead = *access;
	bool unlocked = false;
	int err, fault;

	ahead.address = nsgx_fault_ahead(space, access->vma, access->address, write);
	err = fixup_user_fault(current->mm, access->address, flags, &unlocked);
	/* As after any fault that ran out of memory, the OOM killer decides who goes on. */
	if (err && err != -EINTR && err != -ENOMEM)
		return NSGX_FAULT_NO_PAGE;
	if (err || unlocked)
		return -EAGAIN;

	fault = mirror_window(space, access);
	/* If this one fails, the thread misses when it gets there. */
	if (!fault && ahead.address >= window_end(access))
		mirror_window(space, &ahead);
	return fault;
}

static int fill(struct nsgx_space *space, struct access *access, u32 *epc_page)
{
	int fault = check_vma(access);
	struct nsgx_enclave *owner;

	if (fault)
		return fault;
	if (access->error_code & X86_PF_SGX)
		return NSGX_FAULT_EPCM;

	owner = nsgx_vma_enclave(access->vma);
	if (nsgx_enclave_contains(space->enclave, access->address)) {
		if (owner != space->enclave)
			return NSGX_FAULT_EPCM;
		return conclude(owner, fill_from_enclave(space, access, epc_page));
	}
	if (owner || access->error_code & X86_PF_INSTR)
		return NSGX_FAULT_EPCM;
	return fill_from_process(space, access);
}

/* Makes the #PF the one that the process's own page tables would have caused. */
static void set_fault(struct nsgx_entry *entry, const struct access *access, enum nsgx_fault fault)
{
	u64 error_code = X86_PF_USER | (access->error_code & (X86_PF_WRITE | X86_PF_INSTR));

	if (fault == NSGX_FAULT_EPCM)
		error_code |= X86_PF_PROT | X86_PF_SGX;
	else if (fault == NSGX_FAULT_FORBIDDEN ? vma_is_accessible(access->vma) :
						 access->address >= TASK_SIZE_MAX)
		error_code |= X86_PF_PROT;

	entry->request.outcome.error_code = error_code;
	entry->request.outcome.address = access->address;
	entry->fault = fault;
}

static int resolve_locked(struct nsgx_entry *entry)
{
	struct nestedsgx_enter *request = &entry->request;
	struct access tcs = { request->registers.rbx, X86_PF_WRITE };
	struct access missed = { request->outcome.address, request->outcome.error_code };
	struct nsgx_space *space = NULL;
	u64 arrival = 0;
	int fault;

	fault = bind_tcs(&tcs, &space, &arrival);
	if (fault > 0) {
		nsgx_entry_fail(entry, X86_TRAP_PF);
		set_fault(entry, &tcs, fault);
	}
	if (fault)
		return fault;

	if (!entry->examined && !entry->entered && request->registers.rax == ERESUME)
		nsgx_crash_forget(space->enclave, tcs.address);
	entry->examined = true;
	if (request->outcome.exit == NESTEDSGX_EXIT_NONE)
		return NSGX_FAULT_NONE;
	/* An ENCLU that was given a TCS which has since been evicted proves nothing. */
	if (request->outcome.exit == NESTEDSGX_EXIT_FAULT && arrival != entry->tcs_arrival)
		return NSGX_FAULT_NONE;

	request->fault_page = NESTEDSGX_NO_PAGE;
	fault = fill(space, &missed, &request->fault_page);
	if (fault > 0)
		set_fault(entry, &missed, fault);
	return fault;
}

/**
 * nsgx_resolve_miss() - Bind the TCS, and map the page of a #PF if there was one
 * @entry:	an entry whose outcome is a #PF or NESTEDSGX_EXIT_NONE
 *
 * Return: true to try again, or false with the outcome set to a final #PF.
 */
bool nsgx_resolve_miss(struct nsgx_entry *entry)
{
	int fault;

	do {
		if (mmap_read_lock_killable(current->mm))
			return true;
		fault = resolve_locked(entry);
		mmap_read_unlock(current->mm);
		cond_resched();
	} while (fault == -EAGAIN && !signal_pending(current));

	return fault <= 0;
}
