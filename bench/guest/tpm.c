// SPDX-License-Identifier: MIT
/* Commands to the vTPM, through Linux's resource manager as tpm2-tools sends them. */
#include <fcntl.h>
#include <unistd.h>

#include "case.h"
#include "measure.h"

static void extend(int tpm)
{
	/* TPM2_PCR_Extend of PCR 16 with the empty password, and with a SHA-256 digest of zeros. */
	static const uint8_t command[65] = {
		0x80, 2, 0, 0, 0, 65, 0, 0, 1, 0x82, 0, 0, 0, 16,
		0, 0, 0, 9, 0x40, 0, 0, 9, 0, 0, 0, 0, 0,
		0, 0, 0, 1, 0, 0xb,
	};
	uint8_t response[32];

	EQUAL(write(tpm, command, sizeof(command)), sizeof(command));
	EQUAL(read(tpm, response, sizeof(response)), 19);
	EQUAL(response[8] | response[9], 0);
}

CASE(pcr_extend)
{
	int tpm = open("/dev/tpmrm0", O_RDWR);

	MEASURE(extend(tpm));
}

/* The monitor's timer expires between two of these. */
CASE(lone_pcr_extend)
{
	int tpm = open("/dev/tpmrm0", O_RDWR);

	MEASURE_PREPARED(usleep(10000), extend(tpm));
}
