#include "host.h"

#include <err.h>
#include <stdio.h>

#include <sgx_urts.h>

void check(const char *what, unsigned int status)
{
	if (status != 0)
		errx(1, "%s: error %#06x", what, status);
}

sgx_enclave_id_t load(const char *path)
{
	const int debug = 0;
	sgx_enclave_id_t enclave;

	check(path, sgx_create_enclave(path, debug, NULL, NULL, &enclave, NULL));
	return enclave;
}

/* The enclave's one OCALL. */
void print_line(const char *line)
{
	puts(line);
}
