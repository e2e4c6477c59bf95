/* An enclave for Intel's SDK. Nothing in it knows of NestedSGX. */

#include <stdio.h>
#include <string.h>

#include <sgx_tseal.h>
#include <sgx_utils.h>

#include "enclave_t.h"

#define MAX_TEXT 255

sgx_status_t greet(const char *name)
{
	char line[MAX_TEXT + 1];

	if (!name)
		return SGX_ERROR_INVALID_PARAMETER;
	snprintf(line, sizeof(line), "Hello from the enclave, %s", name);
	return print_line(line);
}

/* Later versions of this enclave from the same signer can open the blob too. */
sgx_status_t seal(const char *text, uint8_t *blob, uint32_t capacity, uint32_t *size)
{
	if (!text || !blob || !size || strlen(text) > MAX_TEXT)
		return SGX_ERROR_INVALID_PARAMETER;

	uint32_t length = (uint32_t)strlen(text);

	*size = sgx_calc_sealed_data_size(0, length);
	if (*size > capacity)
		return SGX_ERROR_INVALID_PARAMETER;
	return sgx_seal_data(0, NULL, length, (const uint8_t *)text, *size, (sgx_sealed_data_t *)blob);
}

/* A real enclave would use the text, and not print it. */
sgx_status_t unseal(const uint8_t *blob, uint32_t size)
{
	const sgx_sealed_data_t *sealed = (const sgx_sealed_data_t *)blob;
	char text[MAX_TEXT + 1] = { 0 };
	uint32_t length = MAX_TEXT;

	/* The SDK trusts the length in the blob's header, which comes from outside. */
	if (!blob || size < sizeof(*sealed) || sealed->aes_data.payload_size != size - sizeof(*sealed))
		return SGX_ERROR_INVALID_PARAMETER;

	sgx_status_t status = sgx_unseal_data(sealed, NULL, NULL, (uint8_t *)text, &length);

	return status == SGX_SUCCESS ? print_line(text) : status;
}

/* A real enclave would put something of its own into the data, such as a digest of its public key. */
sgx_status_t make_report(const sgx_target_info_t *target, const sgx_report_data_t *data,
			 sgx_report_t *report)
{
	return sgx_create_report(target, data, report);
}
