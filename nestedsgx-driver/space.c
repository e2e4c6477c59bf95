// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Creates and destroys address spaces, and caches which of them each TCS is entered through. */
#include <linux/hashtable.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>

#include "page.h"
#include "space.h"

/*
 * Caches that a process has a TCS mapped for writing, with all that an entry
 * needs. Readers copy it under RCU and take no reference: the monitor never
 * reuses a handle, and checks the page, so a stale copy is merely refused.
 */
struct binding {
	struct hlist_node node;
	struct mm_struct *mm;
	unsigned long tcs;
	struct nsgx_enclave *enclave;
	u64 handle;
	u64 arrival;
	u32 epc_page;
	struct list_head link;
	struct rcu_head rcu;
};

static DEFINE_READ_MOSTLY_HASHTABLE(bindings, 10);
static DEFINE_SPINLOCK(bindings_lock);

static unsigned long binding_key(unsigned long tcs)
{
	return (unsigned long)current->mm ^ PFN_DOWN(tcs);
}

static struct binding *find_binding(unsigned long tcs)
{
	struct binding *binding;

	hash_for_each_possible_rcu(bindings, binding, node, binding_key(tcs))
		if (binding->tcs == tcs && binding->mm == current->mm)
			return binding;
	return NULL;
}

/*
 * Completes @request for the caller's TCS at RBX, and gives the @arrival of that
 * page. Returns the enclave, or NULL if the TCS is not bound. Interrupts are disabled, which holds up
 * RCU, so the enclave's ID and counters can be used until they are enabled again.
 */
struct nsgx_enclave *nsgx_tcs_lookup(struct nestedsgx_enter *request, u64 *arrival)
{
	struct binding *binding;

	lockdep_assert_irqs_disabled();
	guard(rcu)();
	binding = find_binding(request->registers.rbx);
	if (!binding)
		return NULL;
	request->space = binding->handle;
	request->tcs_page = binding->epc_page;
	*arrival = binding->arrival;
	return binding->enclave;
}

/*
 * Caches the TCS @page for the calling process. The caller has checked the mapping under mmap_lock
 * and the page under the enclave's lock, and still holds both. So any change to the mapping or the
 * page comes after this, and its invalidation removes the binding.
 */
nsgx_result_t nsgx_tcs_bind(struct nsgx_space *space, const struct nsgx_page *page)
{
	unsigned long tcs = page->address;
	struct binding *binding;
	nsgx_result_t result;

	mmap_assert_locked(current->mm);
	lockdep_assert_held(&space->enclave->lock);
	space->last_miss = ktime_get_coarse_ns();
	rcu_read_lock();
	binding = find_binding(tcs);
	rcu_read_unlock();
	if (binding)
		return NSGX_OK;

	result = nsgx_shadow_create(space);
	if (result)
		return result;
	scoped_guard(unthrottled)
		binding = kmalloc(sizeof(*binding), GFP_KERNEL_ACCOUNT);
	if (!binding)
		return NSGX_NO_MEMORY;

	guard(mutex)(&space->lock);
	*binding = (struct binding){
		.mm = current->mm,
		.tcs = tcs,
		.enclave = space->enclave,
		.handle = space->handle,
		.arrival = page->arrival,
		.epc_page = page->epc_page,
	};
	list_add(&binding->link, &space->bindings);
	spin_lock(&bindings_lock);
	hash_add_rcu(bindings, &binding->node, binding_key(tcs));
	spin_unlock(&bindings_lock);
	return NSGX_OK;
}

static void unbind(struct nsgx_space *space, unsigned long start, unsigned long end)
{
	const struct nsgx_enclave *enclave = space->enclave;
	struct binding *binding, *next;

	if (end <= enclave->base || start >= enclave->base + enclave->size)
		return;

	list_for_each_entry_safe(binding, next, &space->bindings, link) {
		if (binding->tcs < start || binding->tcs >= end)
			continue;
		spin_lock(&bindings_lock);
		hash_del_rcu(&binding->node);
		spin_unlock(&bindings_lock);
		list_del(&binding->link);
		kfree_rcu(binding, rcu);
	}
}

void nsgx_space_invalidate(struct nsgx_space *space, unsigned long start, unsigned long end)
{
	guard(mutex)(&space->lock);
	unbind(space, start, end);
	nsgx_shadow_unmap(space, start, end);
}

/* Takes pages of the enclave away from every process. */
void nsgx_space_invalidate_all(struct nsgx_enclave *enclave, unsigned long start,
			       unsigned long end)
{
	struct nsgx_space *space;

	lockdep_assert_held(&enclave->lock);
	list_for_each_entry(space, &enclave->spaces, link)
		nsgx_space_invalidate(space, start, end);
}

/*
 * Frees the space's shadow tables. The bindings go first, so that a running thread cannot enter
 * again after its next tick and keep the tables in use.
 */
void nsgx_space_drop_tables(struct nsgx_space *space)
{
	guard(mutex)(&space->lock);
	unbind(space, 0, ULONG_MAX);
	nsgx_shadow_destroy(space);
}

static bool notify(struct mmu_interval_notifier *notifier, const struct mmu_notifier_range *range,
		   unsigned long sequence)
{
	struct nsgx_space *space = container_of(notifier, struct nsgx_space, notifier);

	/*
	 * Only the OOM reaper (mm/oom_kill.c) cannot block. Refusing it costs little, because the
	 * process that it has killed leaves the enclave within a tick.
	 */
	if (!mmu_notifier_range_blockable(range))
		return false;

	guard(mutex)(&space->lock);
	mmu_interval_set_seq(notifier, sequence);
	unbind(space, range->start, range->end);
	if (range->event == MMU_NOTIFY_RELEASE) {
		nsgx_shadow_destroy(space);
		WRITE_ONCE(space->ended, true);
	} else {
		nsgx_shadow_unmap(space, range->start, range->end);
	}
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = {
	.invalidate = notify,
};

static void destroy(struct nsgx_space *space)
{
	struct nsgx_window *window;
	unsigned long number;

	/* The notifier must listen for as long as anything is mapped. */
	nsgx_space_drop_tables(space);
	if (space->notifier.mm)
		mmu_interval_notifier_remove(&space->notifier);
	xa_for_each(&space->windows, number, window)
		kfree(window);
	xa_destroy(&space->windows);
	mutex_destroy(&space->lock);
	kfree(space->list);
	kfree(space);
}

static void destroy_list(struct list_head *spaces)
{
	struct nsgx_space *space, *next;

	list_for_each_entry_safe(space, next, spaces, link)
		destroy(space);
}

/*
 * Frees all spaces as the enclave ends. No mapping is left through which a thread could find one.
 */
void nsgx_space_destroy_all(struct nsgx_enclave *enclave)
{
	struct nsgx_space *space;
	LIST_HEAD(spaces);

	scoped_guard(mutex, &enclave->lock) {
		list_for_each_entry(space, &enclave->spaces, link)
			nsgx_space_drop_tables(space);
		list_splice_init(&enclave->spaces, &spaces);
	}
	destroy_list(&spaces);
}

struct nsgx_space *nsgx_space_find(struct nsgx_enclave *enclave, struct mm_struct *mm)
{
	struct nsgx_space *space;

	lockdep_assert_held(&enclave->lock);
	list_for_each_entry(space, &enclave->spaces, link)
		if (space->notifier.mm == mm)
			return space;
	return NULL;
}

/* Of the enclave's spaces that have tables, returns the one whose last miss is oldest. */
struct nsgx_space *nsgx_space_idlest(struct nsgx_enclave *enclave)
{
	struct nsgx_space *space, *idlest = NULL;

	lockdep_assert_held(&enclave->lock);
	list_for_each_entry(space, &enclave->spaces, link)
		if (READ_ONCE(space->handle) && (!idlest || space->last_miss < idlest->last_miss))
			idlest = space;
	return idlest;
}

/*
 * Adds @new to the enclave's list, or frees it if another thread of the process was faster. A
 * notifier cannot remove itself, so this also frees the spaces of processes that have ended.
 */
static void publish(struct nsgx_enclave *enclave, struct nsgx_space *new)
{
	struct nsgx_space *space, *next;
	LIST_HEAD(unwanted);

	mutex_lock(&enclave->lock);
	list_for_each_entry_safe(space, next, &enclave->spaces, link)
		if (READ_ONCE(space->ended))
			list_move(&space->link, &unwanted);
	list_add(&new->link, nsgx_space_find(enclave, current->mm) ? &unwanted : &enclave->spaces);
	mutex_unlock(&enclave->lock);

	destroy_list(&unwanted);
}

/* Gives the calling process a space, as yet without tables. mmap_lock must not be held. */
int nsgx_space_create(struct nsgx_enclave *enclave)
{
	struct nsgx_space *space = kzalloc(sizeof(*space), GFP_KERNEL_ACCOUNT);
	int err = -ENOMEM;

	if (!space)
		return err;
	space->enclave = enclave;
	mutex_init(&space->lock);
	INIT_LIST_HEAD(&space->bindings);
	xa_init_flags(&space->windows, XA_FLAGS_ACCOUNT);

	space->list = kmalloc_array(NSGX_WINDOW_PAGES, sizeof(*space->list), GFP_KERNEL_ACCOUNT);
	if (!space->list)
		goto fail;

	err = mmu_interval_notifier_insert(&space->notifier, current->mm, 0, NSGX_ADDRESS_LIMIT,
					   &notifier_ops);
	if (err)
		goto fail;

	publish(enclave, space);
	nsgx_roster_note_process(enclave);
	return 0;

fail:
	destroy(space);
	return err;
}
