// SPDX-License-Identifier: MIT
/* Two programs for gdb. Each hides a number in its enclave, and prints what code_steps gives. */
#include <stdio.h>

#include "case.h"
#include "enclave.h"

/* Where the debugger first stops, and learns the addresses. */
__attribute__((noipa)) static void loaded(struct tcs *tcs, uint64_t *secret, void *code)
{
	__asm__ volatile("" : : "r"(tcs), "r"(secret), "r"(code));
}

static void run_enclave(uint64_t attribute)
{
	struct enclave *enclave = enclave_open(0);
	void *secret = page_of(enclave, DATA_PAGE), *code = CODE(enclave, code_steps);

	enclave->secs.attributes |= attribute;
	enclave_build(enclave);
	run(enclave, OP_STORE, secret, 0x5ec2e7);
	loaded(page_of(enclave, TCS_PAGE), secret, code);
	printf("result %lu\n", run(enclave, OP_JUMP, code, 0));
	fflush(stdout);
}

CASE(debug)
{
	run_enclave(ATTRIBUTE_DEBUG);
}

CASE(production)
{
	run_enclave(0);
}
