// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A plugin for QEMU that lists the instructions which a guest with one vCPU runs between two
 * marks, without the emulator's. Its one argument is output=FILE. Each line there has an address,
 * the instruction's bytes and its text, with tabs between them. An empty line ends each trace.
 */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "marks.h"

/* Where snp-emulator/rom.ld puts the emulator. */
#define EMULATOR_START	0xffffffff80000000
#define EMULATOR_SIZE	0x200000

#define MAX_INSTRUCTION	15

/* Version 3 of QEMU's interface, which came with 9.1. Debian has no package of its header. */
const int qemu_plugin_version = 3;

struct block;
struct instruction;

enum { USES_NO_REGISTERS = 0 };

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t id, struct block *));
void qemu_plugin_register_vcpu_insn_exec_cb(struct instruction *, void (*)(unsigned int, void *),
					    int flags, void *argument);
void qemu_plugin_reset(uint64_t id, void (*)(uint64_t id));
size_t qemu_plugin_tb_n_insns(const struct block *);
struct instruction *qemu_plugin_tb_get_insn(const struct block *, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct instruction *);
size_t qemu_plugin_insn_data(const struct instruction *, void *buffer, size_t size);
char *qemu_plugin_insn_disas(const struct instruction *);

static uint64_t plugin_id;
static FILE *output;
static bool attached, tracing;

static bool is_mark(const struct instruction *instruction, uint32_t mark)
{
	static const uint8_t nopl[] = { 0x0f, 0x1f, 0x80 };
	uint8_t bytes[MAX_INSTRUCTION];

	return qemu_plugin_insn_data(instruction, bytes, sizeof(bytes)) ==
	       sizeof(nopl) + sizeof(mark) &&
	       !memcmp(bytes, nopl, sizeof(nopl)) &&
	       !memcmp(bytes + sizeof(nopl), &mark, sizeof(mark));
}

/* QEMU does not say when it drops a translation, so the line is never freed. */
static char *describe(const struct instruction *instruction)
{
	char hex[2 * MAX_INSTRUCTION + 1] = "", *line, *text = qemu_plugin_insn_disas(instruction);
	uint8_t bytes[MAX_INSTRUCTION];
	size_t size = qemu_plugin_insn_data(instruction, bytes, sizeof(bytes));

	for (size_t i = 0; i < size; i++)
		sprintf(hex + 2 * i, "%02x", bytes[i]);
	if (asprintf(&line, "%" PRIx64 "\t%s\t%s\n", qemu_plugin_insn_vaddr(instruction), hex,
		     text) < 0)
		abort();
	free(text);
	return line;
}

static void on_instruction(unsigned int vcpu, void *line)
{
	if (tracing)
		fputs(line, output);
}

static void on_begin(unsigned int vcpu, void *line)
{
	tracing = true;
}

static void on_end(unsigned int vcpu, void *line)
{
	if (tracing && (fprintf(output, "%s\n", (char *)line) < 0 || fflush(output))) {
		perror("cannot write the trace");
		exit(1);
	}
	tracing = false;
}

static void watch_everything(uint64_t id, struct block *block)
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		struct instruction *instruction = qemu_plugin_tb_get_insn(block, i);
		void (*action)(unsigned int, void *) = on_instruction;

		if (qemu_plugin_insn_vaddr(instruction) - EMULATOR_START < EMULATOR_SIZE)
			continue;
		if (is_mark(instruction, MARK_BEGIN))
			action = on_begin;
		else if (is_mark(instruction, MARK_END))
			action = on_end;
		qemu_plugin_register_vcpu_insn_exec_cb(instruction, action, USES_NO_REGISTERS,
						       describe(instruction));
	}
}

static void after_reset(uint64_t id)
{
	qemu_plugin_register_vcpu_tb_trans_cb(id, watch_everything);
}

/* A reset makes QEMU translate all code anew. */
static void on_attach(unsigned int vcpu, void *unused)
{
	if (!attached)
		qemu_plugin_reset(plugin_id, after_reset);
	attached = true;
}

static void watch_for_attach(uint64_t id, struct block *block)
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		struct instruction *instruction = qemu_plugin_tb_get_insn(block, i);

		if (is_mark(instruction, MARK_ATTACH))
			qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_attach,
							       USES_NO_REGISTERS, NULL);
	}
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	static const char option[] = "output=";

	if (argc != 1 || strncmp(argv[0], option, strlen(option))) {
		fprintf(stderr, "the tracer takes one argument, %sFILE\n", option);
		return 1;
	}
	output = fopen(argv[0] + strlen(option), "we");
	if (!output) {
		perror(argv[0]);
		return 1;
	}
	plugin_id = id;
	qemu_plugin_register_vcpu_tb_trans_cb(id, watch_for_attach);
	return 0;
}
