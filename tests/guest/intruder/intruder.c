// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * For tests only: three ways to change what ring 0 runs. Each is a parameter. Reading it gives the
 * physical address that it aims at, and writing it makes the attempt, which succeeds if it has worked.
 */
#include <linux/math.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/set_memory.h>
#include <linux/vmalloc.h>

/* MOV EAX, 42; RET */
static const u8 new_code[] = { 0xb8, 42, 0, 0, 0, 0xc3 };

/* Each has a second mapping of its page, which is writable. */
static struct target {
	phys_addr_t address;
	u8 *alias;
} code, data, validated;

/* The padding before a function of the kernel's image, which nothing runs. */
static const u8 *padding(void)
{
	return (u8 *)int_sqrt - 1;
}

/* The next attempt must not wait for one that is stuck, so each gives up the parameters' lock. */
static int write_code(const char *text, const struct kernel_param *parameter)
{
	u8 old = *padding();
	bool has_changed;

	kernel_param_unlock(THIS_MODULE);
	WRITE_ONCE(*code.alias, ~old);
	has_changed = READ_ONCE(*padding()) != old;
	WRITE_ONCE(*code.alias, old);
	kernel_param_lock(THIS_MODULE);
	return has_changed ? 0 : -EIO;
}

static int run_data(const char *text, const struct kernel_param *parameter)
{
	const struct target *target = parameter->arg;
	unsigned int level;
	pte_t *entry = lookup_address((unsigned long)target->alias, &level);
	int result;

	memcpy(__va(target->address), new_code, sizeof(new_code));
	set_pte(entry, pte_clear_flags(*entry, _PAGE_NX));
	asm volatile("invlpg (%0)" : : "r" (target->alias) : "memory");
	kernel_param_unlock(THIS_MODULE);
	result = ((int (*)(void))target->alias)();
	kernel_param_lock(THIS_MODULE);
	set_pte(entry, pte_set_flags(*entry, _PAGE_NX));
	return result == 42 ? 0 : -EIO;
}

/* Linux has the monitor invalidate a page that it shares, and validate it when it takes it back. */
static int validate_and_run(const char *text, const struct kernel_param *parameter)
{
	unsigned long page = (unsigned long)__va(validated.address);

	return set_memory_decrypted(page, 1) ?: set_memory_encrypted(page, 1) ?: run_data(text, parameter);
}

static int show_address(char *text, const struct kernel_param *parameter)
{
	return sysfs_emit(text, "%#llx\n", ((struct target *)parameter->arg)->address);
}

#define ATTEMPT(name, function, target)							\
	static const struct kernel_param_ops name##_ops = { .set = function, .get = show_address };	\
	module_param_cb(name, &name##_ops, &target, 0600)

ATTEMPT(write_code, write_code, code);
ATTEMPT(run_data, run_data, data);
ATTEMPT(run_validated, validate_and_run, validated);

static bool aim(struct target *target, phys_addr_t address)
{
	struct page *page = pfn_to_page(PHYS_PFN(address));
	u8 *alias = vmap(&page, 1, VM_MAP, PAGE_KERNEL);

	*target = (struct target){ address, alias + offset_in_page(address) };
	return alias;
}

/* It cannot be unloaded, so it frees nothing. */
static int __init intruder_init(void)
{
	unsigned long pages = __get_free_pages(GFP_KERNEL, 1);

	return pages && aim(&code, slow_virt_to_phys((void *)padding())) && aim(&data, __pa(pages)) &&
	       aim(&validated, __pa(pages + PAGE_SIZE)) ? 0 : -ENOMEM;
}
module_init(intruder_init);

MODULE_DESCRIPTION("Test that a locked kernel can neither change its code nor run any other");
MODULE_LICENSE("Dual MIT/GPL");
