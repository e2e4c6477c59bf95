// SPDX-License-Identifier: MIT
/*
 * Reads the kernel's vDSO, and makes a copy in which one function is ours.
 *
 * Intel's runtime walks the image's sections and Linux's selftests its hash
 * table, and others want symbol versions, or each symbol inside the loaded
 * segment. A whole copy suits them all. Its code cannot run, since that finds
 * the kernel's data by its own address. So every function's symbol is pointed
 * at a jump, which is added to the end of the segment.
 *
 * The vDSO is linked at 0 and mapped as its file is, so addresses are offsets.
 */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "entry.h"

#define AT(image, offset) ((void *)((uintptr_t)(image) + (offset)))

/* jmp *2(%rip); int3; int3 */
#define JUMP_CODE 0xcccc0000000225ff

struct jump {
	uint64_t code;
	const void *target;
};

struct symbols {
	Elf64_Sym *table;
	size_t count;
	const char *names;
};

static struct symbols symbols_of(const Elf64_Ehdr *image)
{
	const Elf64_Shdr *sections = AT(image, image->e_shoff);

	for (const Elf64_Shdr *section = sections; section < sections + image->e_shnum; section++)
		if (section->sh_type == SHT_DYNSYM)
			return (struct symbols){
				.table = AT(image, section->sh_offset),
				.count = section->sh_size / sizeof(Elf64_Sym),
				.names = AT(image, sections[section->sh_link].sh_offset),
			};
	return (struct symbols){};
}

static bool is_function(const Elf64_Sym *symbol)
{
	return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF;
}

/* strcmp() would use vector registers. */
static bool is_entry(const struct symbols *symbols, const Elf64_Sym *symbol)
{
	const char *name = symbols->names + symbol->st_name;

	for (size_t i = 0; i < sizeof(ENTRY_NAME); i++)
		if (name[i] != ENTRY_NAME[i])
			return false;
	return true;
}

/* The vDSO's own function, or NULL if the kernel was built without SGX. */
const void *vdso_find_entry(const Elf64_Ehdr *vdso)
{
	struct symbols symbols = symbols_of(vdso);

	for (size_t i = 0; i < symbols.count; i++)
		if (is_function(&symbols.table[i]) && is_entry(&symbols, &symbols.table[i]))
			return AT(vdso, symbols.table[i].st_value);
	return NULL;
}

static Elf64_Phdr *loaded_segment(const Elf64_Ehdr *image)
{
	Elf64_Phdr *segments = AT(image, image->e_phoff);

	for (int i = 0; i < image->e_phnum; i++)
		if (segments[i].p_type == PT_LOAD)
			return &segments[i];
	return NULL;
}

/* Returns a new mapping of *@size bytes whose entry function is @entry, or NULL. */
Elf64_Ehdr *vdso_copy(const Elf64_Ehdr *vdso, const void *entry, size_t *size)
{
	/* The section headers come last. */
	size_t end = vdso->e_shoff + vdso->e_shnum * sizeof(Elf64_Shdr);
	size_t jumps = (end + sizeof(struct jump) - 1) & -sizeof(struct jump);
	struct symbols symbols = symbols_of(vdso);
	Elf64_Phdr *segment = loaded_segment(vdso);
	Elf64_Ehdr *copy;

	if (!symbols.count || !segment || segment->p_vaddr || segment->p_memsz > end)
		return NULL;
	*size = jumps + symbols.count * sizeof(struct jump);
	copy = mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (copy == MAP_FAILED)
		return NULL;
	memcpy(copy, vdso, end);

	segment = loaded_segment(copy);
	segment->p_filesz = segment->p_memsz = *size;
	symbols = symbols_of(copy);
	for (size_t i = 0; i < symbols.count; i++) {
		Elf64_Sym *symbol = &symbols.table[i];
		struct jump *jump = AT(copy, jumps + i * sizeof(*jump));

		if (!is_function(symbol))
			continue;
		jump->code = JUMP_CODE;
		jump->target = is_entry(&symbols, symbol) ? entry : AT(vdso, symbol->st_value);
		symbol->st_value = (uintptr_t)jump - (uintptr_t)copy;
		symbol->st_size = sizeof(*jump);
	}

	if (mprotect(copy, *size, PROT_READ | PROT_EXEC) == 0)
		return copy;
	munmap(copy, *size);
	return NULL;
}
