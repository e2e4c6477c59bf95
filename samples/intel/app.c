/* ECALLs, an OCALL and sealing, with Intel's stock runtime. */

#include <err.h>
#include <stdio.h>
#include <string.h>

#include "host.h"

int main(int argc, char **argv)
{
	uint8_t blob[1024];
	uint32_t size;

	if (argc == 4 && strcmp(argv[2], "greet") == 0) {
		ECALL(greet, load(argv[1]), argv[3]);
	} else if (argc == 4 && strcmp(argv[2], "seal") == 0) {
		ECALL(seal, load(argv[1]), argv[3], blob, sizeof(blob), &size);
		fwrite(blob, 1, size, stdout);
	} else if (argc == 3 && strcmp(argv[2], "unseal") == 0) {
		size = (uint32_t)fread(blob, 1, sizeof(blob), stdin);
		ECALL(unseal, load(argv[1]), blob, size);
	} else {
		errx(2, "usage: app ENCLAVE (greet NAME | seal TEXT >BLOB | unseal <BLOB)");
	}
	if (fflush(stdout) != 0)
		err(1, "standard output");
	return 0;
}
