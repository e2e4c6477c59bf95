// SPDX-License-Identifier: MIT
/* BPF programs and the kernel lock. The last case locks the kernel. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/bpf.h>
#include <linux/btf.h>

#include "case.h"

#define RETURN(value)	{ BPF_ALU64 | BPF_MOV | BPF_K, .imm = (value) }, { BPF_JMP | BPF_EXIT }
#define BPF(command, ...) bpf(command, &(union bpf_attr){ __VA_ARGS__ })

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

static int bpf(int command, union bpf_attr *given)
{
	return syscall(SYS_bpf, command, given, sizeof(*given));
}

/* The number that the kernel's BTF gives a function (Documentation/bpf/btf.rst). */
static uint32_t type_of_function(const char *name)
{
	static const uint8_t for_each_member[NR_BTF_KINDS] = {
		[BTF_KIND_STRUCT] = 12, [BTF_KIND_UNION] = 12, [BTF_KIND_ENUM] = 8,
		[BTF_KIND_FUNC_PROTO] = 8, [BTF_KIND_DATASEC] = 12, [BTF_KIND_ENUM64] = 12,
	}, once[NR_BTF_KINDS] = {
		[BTF_KIND_INT] = 4, [BTF_KIND_ARRAY] = 12, [BTF_KIND_VAR] = 4, [BTF_KIND_DECL_TAG] = 4,
	};
	const size_t room = 32 << 20;
	struct btf_header *header = malloc(room);
	FILE *file = fopen("/sys/kernel/btf/vmlinux", "r");
	const char *types, *names;

	CHECK(header && file && fread(header, 1, room, file) && feof(file));
	types = (char *)header + header->hdr_len + header->type_off;
	names = (char *)header + header->hdr_len + header->str_off;
	for (uint32_t id = 1, at = 0; at < header->type_len; id++) {
		const struct btf_type *type = (void *)(types + at);
		int kind = BTF_INFO_KIND(type->info);

		if (kind == BTF_KIND_FUNC && !strcmp(names + type->name_off, name))
			return id;
		at += sizeof(*type) + once[kind] + for_each_member[kind] * BTF_INFO_VLEN(type->info);
	}
	fail_at(__FILE__, __LINE__, "the kernel has no %s()", name);
}

static int load(int type, const struct bpf_insn *code, size_t size, int attach_type, uint32_t function)
{
	int program = BPF(BPF_PROG_LOAD, .prog_type = type, .insns = (uintptr_t)code,
			  .insn_cnt = size / sizeof(*code), .license = (uintptr_t)"Dual MIT/GPL",
			  .expected_attach_type = attach_type, .attach_btf_id = function);

	CHECK(program >= 0);
	return program;
}

static int filter_that_returns(int value)
{
	const struct bpf_insn code[] = { RETURN(value) };

	return load(BPF_PROG_TYPE_SOCKET_FILTER, code, sizeof(code), 0, 0);
}

/* Returns the link, which alone keeps the program. */
static int attach(int type, int attach_type, const char *function)
{
	const struct bpf_insn code[] = { RETURN(0) };
	int program = load(type, code, sizeof(code), attach_type, type_of_function(function));
	int link = BPF(BPF_RAW_TRACEPOINT_OPEN, .raw_tracepoint.prog_fd = program);

	CHECK(link >= 0);
	close(program);
	return link;
}

static void describe(int object, void *info, size_t size)
{
	memset(info, 0, size);
	EQUAL(BPF(BPF_OBJ_GET_INFO_BY_FD, .info = { object, size, (uintptr_t)info }), 0);
}

static struct bpf_prog_info info_of(int program)
{
	struct bpf_prog_info info;

	describe(program, &info, sizeof(info));
	return info;
}

static uint32_t result_of(int program)
{
	static char packet[64];
	union bpf_attr run = { .test = { .prog_fd = program, .data_in = (uintptr_t)packet, .data_size_in = sizeof(packet) } };

	EQUAL(bpf(BPF_PROG_TEST_RUN, &run), 0);
	return run.test.retval;
}

CASE(programs_that_linux_would_patch_are_obstacles)
{
	int map = BPF(BPF_MAP_CREATE, .map_type = BPF_MAP_TYPE_PROG_ARRAY, .key_size = 4, .value_size = 4, .max_entries = 1);
	const struct bpf_insn tail_call[] = {
		{ BPF_LD | BPF_DW | BPF_IMM, BPF_REG_2, BPF_PSEUDO_MAP_FD, .imm = map }, {},
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3 },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call },
		RETURN(0),
	};
	char obstacles[1000] = {};
	FILE *check;

	load(BPF_PROG_TYPE_SOCKET_FILTER, tail_call, sizeof(tail_call), 0, 0);
	attach(BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, "vfs_mknod");
	check = popen("nestedsgx lock --check 2>&1", "r");
	CHECK(fread(obstacles, 1, sizeof(obstacles) - 1, check) && pclose(check));
	CHECK(strstr(obstacles, "has compiled tail calls") && strstr(obstacles, "is patched into other code"));
}

CASE(old_programs_outlive_the_lock_and_new_ones_are_interpreted)
{
	int kept = filter_that_returns(1), freed = filter_that_returns(2), later;
	int link = attach(BPF_PROG_TYPE_LSM, BPF_LSM_MAC, "bpf_lsm_file_open");
	struct bpf_link_info link_info;

	describe(link, &link_info, sizeof(link_info));
	CHECK(info_of(kept).jited_prog_len && info_of(freed).jited_prog_len);
	EQUAL(system(getenv("LOCK")), 0);

	close(freed);
	close(link);
	later = filter_that_returns(3);
	EQUAL(info_of(later).jited_prog_len, 0);
	EQUAL(result_of(later), 3);
	EQUAL(result_of(kept), 1);
	CHECK(BPF(BPF_LINK_GET_FD_BY_ID, .link_id = link_info.id) >= 0);
}
