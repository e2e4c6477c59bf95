// SPDX-License-Identifier: MIT
/* What needs no enclave: the image that getauxval() shows. Linked with the entry library. */
#include <asm/sgx.h>
#include <dlfcn.h>
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) \
	((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

#define ENTRY "__vdso_sgx_enter_enclave"

static const char *image;

static const Elf64_Shdr *section(const char *name)
{
	const Elf64_Ehdr *header = (const void *)image;
	const Elf64_Shdr *all = (const void *)(image + header->e_shoff);

	for (int i = 0; i < header->e_shnum; i++)
		if (!strcmp(image + all[header->e_shstrndx].sh_offset + all[i].sh_name, name))
			return &all[i];
	errx(1, "no section %s", name);
}

/* By the names of sections, as Intel's runtime does it. */
static void *look_up(const char *name)
{
	const Elf64_Phdr *loaded = (const void *)(image + ((const Elf64_Ehdr *)image)->e_phoff);
	const Elf64_Sym *symbols = (const void *)(image + section(".dynsym")->sh_offset);
	const char *names = image + section(".dynstr")->sh_offset;

	for (size_t i = 0; i < section(".dynsym")->sh_size / sizeof(*symbols); i++) {
		if (strcmp(names + symbols[i].st_name, name))
			continue;
		CHECK(loaded->p_type == PT_LOAD && symbols[i].st_value < loaded->p_filesz);
		return (void *)(image + symbols[i].st_value);
	}
	return NULL;
}

static int64_t nanoseconds(struct timespec time)
{
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void other_functions_work(void)
{
	int (*get_time)(clockid_t, struct timespec *) = look_up("__vdso_clock_gettime");
	struct timespec before, now, after;

	CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &before) == 0);
	CHECK(get_time && get_time(CLOCK_MONOTONIC, &now) == 0);
	CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &after) == 0);
	CHECK(nanoseconds(before) <= nanoseconds(now) && nanoseconds(now) <= nanoseconds(after));
}

static void the_entry_function_is_ours(void)
{
	void *real = dlsym(dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD), ENTRY);
	vdso_sgx_enter_enclave_t ours = dlsym(RTLD_DEFAULT, ENTRY);
	void *const *jump = look_up(ENTRY);
	struct sgx_enclave_run run = {};

	CHECK(ours && ours != real && ours(0, 0, 0, 0, 0, 0, &run) == -EINVAL);
	/* A kernel without SGX has no such symbol, and then neither has the copy. */
	CHECK(real ? jump && jump[1] == ours : !jump);
}

int main(void)
{
	errno = 0;
	image = (const char *)getauxval(AT_SYSINFO_EHDR);
	CHECK(image && errno == 0 && getauxval(AT_SYSINFO_EHDR) == (uintptr_t)image);
	CHECK(getauxval(AT_PAGESZ) == 4096);
	CHECK(getauxval(-1) == 0 && errno == ENOENT);
	other_functions_work();
	the_entry_function_is_ours();
	return 0;
}
