// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The lists of the kernel's code, and of the places where it patches itself. */
#include <linux/bsearch.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sort.h>

#include <asm/nops.h>
#include <asm/text-patching.h>

#include "lock.h"

/* The tables are one allocation, so they have at most 4 MiB. */
#define MAX_ENTRIES	((PAGE_SIZE << MAX_PAGE_ORDER) / sizeof(union nsgx_lock_entry) - 1)
/* A trampoline is one instruction of five bytes, and UD1 (arch/x86/include/asm/static_call.h). */
#define TRAMPOLINE_SIGNATURE	"\x0f\xb9\xcc"
#define TRAMPOLINE_ALIGNMENT	4

/* An instruction, as the little-endian number that the monitor takes. */
#define VALUE(...)	({ union { u8 bytes[8]; u64 value; } it = { { __VA_ARGS__ } }; it.value; })

/* The first pass has no tables, and only counts. */
struct listing {
	struct nsgx_lock_tables *tables;
	size_t count, capacity;
};

static void add(struct listing *listing, union nsgx_lock_entry entry)
{
	if (listing->count < listing->capacity)
		listing->tables->entries[listing->count] = entry;
	listing->count++;
}

/*
 * Moves @address on to the next mapping that ring 0 can run, and returns its entry, or NULL if there
 * is none. Linux keeps all its code between its image and the end of the modules' space, but for the
 * firmware's, and the trampoline that starts a CPU.
 */
pte_t *nsgx_lock_next_code(unsigned long *address, unsigned long *size)
{
	for (; *address < MODULES_END; *address += *size) {
		unsigned int level;
		pte_t *entry = lookup_address(*address, &level);
		unsigned long page_size = PAGE_SIZE << (level - PG_LEVEL_4K) * (PMD_SHIFT - PAGE_SHIFT);

		/* Another CPU may have merged pages since the last step. */
		*size = page_size - *address % page_size;
		if (entry && pte_flags(*entry) & _PAGE_PRESENT && pte_exec(*entry))
			return entry;
	}
	return NULL;
}

/* Where the code at @address lies, or 0. Another CPU may be unmapping it. */
static phys_addr_t frame_of(unsigned long address)
{
	struct page *page;

	if (address < MODULES_VADDR)
		return __pa_symbol(address);
	page = vmalloc_to_page((void *)address);
	return page ? PFN_PHYS(page_to_pfn(page)) : 0;
}

static void put_frames(const struct nsgx_lock_range *range)
{
	if (range->linear >= MODULES_VADDR)
		put_page(pfn_to_page(PHYS_PFN(range->physical)));
}

/*
 * Linux may be freeing this code just now. The reference keeps it from using the frame for data,
 * which it could no longer write.
 */
static bool get_frames(const struct nsgx_lock_range *range)
{
	if (range->linear < MODULES_VADDR)
		return true;
	if (!get_page_unless_zero(pfn_to_page(PHYS_PFN(range->physical))))
		return false;
	if (frame_of(range->linear) == range->physical)
		return true;
	put_frames(range);
	return false;
}

/* A range is one mapping of the image, or one small page of the modules' space. */
static void add_ranges(struct listing *listing)
{
	unsigned long address = __START_KERNEL_map, size;

	for (; nsgx_lock_next_code(&address, &size); address += size) {
		struct nsgx_lock_range range;

		size = address < MODULES_VADDR ? size : PAGE_SIZE;
		range = (struct nsgx_lock_range){ address, frame_of(address), size };
		if (range.physical && (listing->count >= listing->capacity || get_frames(&range)))
			add(listing, (union nsgx_lock_entry){ .range = range });
	}
}

static void add_site(struct listing *listing, const void *at, u32 length, u64 a, u64 b, u32 branch)
{
	add(listing, (union nsgx_lock_entry){ .site = { (unsigned long)at, { a, b }, branch, length } });
}

/* A jump label is a NOP, or a jump to its one target (arch/x86/kernel/jump_label.c). */
static void add_jump_labels(struct listing *listing, const struct jump_entry *first, size_t count)
{
#ifdef CONFIG_JUMP_LABEL
	for (const struct jump_entry *entry = first; entry < first + count; entry++) {
		const u8 *at = (u8 *)jump_entry_code(entry);
		u64 distance = jump_entry_target(entry) - (unsigned long)at;

		/* The code of an init section is gone, and its memory has other uses. */
		if (jump_entry_is_init(entry))
			continue;
		if (*at == JMP8_INSN_OPCODE || *at == (u8)VALUE(BYTES_NOP2))
			add_site(listing, at, JMP8_INSN_SIZE, VALUE(BYTES_NOP2),
				 JMP8_INSN_OPCODE | (distance - JMP8_INSN_SIZE) << 8, 0);
		else
			add_site(listing, at, JMP32_INSN_SIZE, VALUE(BYTES_NOP5),
				 JMP32_INSN_OPCODE | (distance - JMP32_INSN_SIZE) << 8, 0);
	}
#endif
}

/* The forms of a static call are in __static_call_transform() of arch/x86/kernel/static_call.c. */
static void add_static_call(struct listing *listing, const u8 *at, bool is_tail)
{
	const u64 return_zero = VALUE(0x2e, 0x2e, 0x2e, 0x31, 0xc0);
	const u64 ret = VALUE(RET_INSN_OPCODE, 0xcc, 0xcc, 0xcc, 0xcc);
	const u32 conditional_jump_size = 6;
	u64 now = 0;

	if (!is_tail) {
		add_site(listing, at, CALL_INSN_SIZE, VALUE(BYTES_NOP5), return_zero, CALL_INSN_OPCODE);
	} else if (*at == JMP32_INSN_OPCODE || *at == RET_INSN_OPCODE) {
		add_site(listing, at, JMP32_INSN_SIZE, ret, ret, JMP32_INSN_OPCODE);
	} else {
		memcpy(&now, at, conditional_jump_size);
		add_site(listing, at, conditional_jump_size, now, now, (u16)now);
	}
}

static void add_static_calls(struct listing *listing, const struct static_call_site *first, size_t count)
{
	for (const struct static_call_site *site = first; site < first + count; site++) {
		unsigned long flags = (unsigned long)offset_to_ptr(&site->key);

		if (!(flags & STATIC_CALL_SITE_INIT))
			add_static_call(listing, offset_to_ptr(&site->addr), flags & STATIC_CALL_SITE_TAIL);
	}
}

static void add_sites_of_image(struct listing *listing)
{
	const struct nsgx_linux *it = &nsgx_linux;
	const size_t signature_size = strlen(TRAMPOLINE_SIGNATURE);

	add_jump_labels(listing, it->__start___jump_table, it->__stop___jump_table - it->__start___jump_table);
	add_static_calls(listing, it->__start_static_call_sites,
			 it->__stop_static_call_sites - it->__start_static_call_sites);
	for (const u8 *at = it->__static_call_text_start; at < it->__static_call_text_end;) {
		bool is_trampoline = !memcmp(at + JMP32_INSN_SIZE, TRAMPOLINE_SIGNATURE, signature_size);

		if (is_trampoline)
			add_static_call(listing, at, true);
		at += is_trampoline ? JMP32_INSN_SIZE + signature_size : TRAMPOLINE_ALIGNMENT;
	}
}

static void add_sites_of(struct listing *listing, const struct module *module)
{
	const struct mod_kallsyms *symbols = &module->core_kallsyms;

#ifdef CONFIG_JUMP_LABEL
	add_jump_labels(listing, module->jump_entries, module->num_jump_entries);
#endif
	add_static_calls(listing, module->static_call_sites, module->num_static_call_sites);
	/* A module's trampolines lie among its other code. */
	for (const Elf_Sym *symbol = symbols->symtab; symbol < symbols->symtab + symbols->num_symtab; symbol++) {
		if (str_has_prefix(symbols->strtab + symbol->st_name, STATIC_CALL_TRAMP_PREFIX_STR) &&
		    within_module_mem_type(symbol->st_value, module, MOD_TEXT))
			add_static_call(listing, (u8 *)symbol->st_value, true);
	}
}

/* Returns how many of the entries are ranges. */
static size_t add_all(struct listing *listing)
{
	const struct module *module;
	size_t ranges;

	add_ranges(listing);
	ranges = listing->count;
	add_sites_of_image(listing);
	list_for_each_entry(module, nsgx_linux.modules, list) {
		if (module->state == MODULE_STATE_LIVE)
			add_sites_of(listing, module);
	}
	return ranges;
}

/* Compares the address that begins @key with a site. */
static int compare(const void *key, const void *entry)
{
	const struct nsgx_lock_site *site = entry;
	u64 address = *(const u64 *)key;

	return address < site->linear ? -1 : address >= site->linear + site->length;
}

/*
 * The caller holds module_mutex and text_mutex, so no site is half patched.
 *
 * The tables are never freed, even if the lock fails. The host could keep the next attempt's tables
 * from the monitor, which would then lock whatever had come to lie in these pages.
 */
struct nsgx_lock_tables *nsgx_lock_make_tables(u32 grace)
{
	const gfp_t flags = GFP_KERNEL | __GFP_ZERO | __GFP_RETRY_MAYFAIL | __GFP_NOWARN;
	struct listing counted = {}, listing;
	struct nsgx_lock_tables *tables;
	size_t ranges;

	add_all(&counted);
	if (counted.count > MAX_ENTRIES)
		return ERR_PTR(-E2BIG);
	tables = alloc_pages_exact(struct_size(tables, entries, counted.count), flags);
	if (!tables)
		return ERR_PTR(-ENOMEM);

	listing = (struct listing){ .tables = tables, .capacity = counted.count };
	ranges = add_all(&listing);
	if (listing.count != counted.count) {
		for (size_t i = 0; i < min(ranges, counted.count); i++)
			put_frames(&tables->entries[i].range);
		free_pages_exact(tables, struct_size(tables, entries, counted.count));
		return ERR_PTR(-EAGAIN);
	}
	*tables = (struct nsgx_lock_tables){ .ranges = ranges, .sites = listing.count - ranges, .grace = grace };
	sort(tables->entries + ranges, tables->sites, sizeof(*tables->entries), compare, NULL);
	return tables;
}

/* The site that has the byte at @address, or NULL. */
const struct nsgx_lock_site *nsgx_lock_find_site(const struct nsgx_lock_tables *tables, unsigned long address)
{
	return bsearch(&address, tables->entries + tables->ranges, tables->sites, sizeof(*tables->entries), compare);
}
