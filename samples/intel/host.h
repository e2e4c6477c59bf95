/* What the two programs share. */
#pragma once

#include "enclave_u.h"

/* Exits with a message unless `status`, from the runtime or from a DCAP library, is zero. */
void check(const char *what, unsigned int status);

sgx_enclave_id_t load(const char *path);

/* An ECALL can fail on the way in, and then inside. */
#define ECALL(function, enclave, ...)                                          \
	do {                                                                   \
		sgx_status_t inside;                                           \
		check(#function, function(enclave, &inside, __VA_ARGS__));     \
		check(#function, inside);                                      \
	} while (0)
