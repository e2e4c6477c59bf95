/*
 * Gets a quote and verifies it, as a program for Intel's DCAP libraries does. Under
 * `nestedsgx run` the calls reach ours, which take their policy from $NESTEDSGX_POLICY.
 */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <sgx_dcap_ql_wrapper.h>
#include <sgx_dcap_quoteverify.h>

#include "host.h"

static uint8_t *get_quote(sgx_enclave_id_t enclave, const sgx_report_data_t *data, uint32_t *size)
{
	sgx_target_info_t target;
	sgx_report_t report;

	check("sgx_qe_get_target_info", sgx_qe_get_target_info(&target));
	ECALL(make_report, enclave, &target, data, &report);
	check("sgx_qe_get_quote_size", sgx_qe_get_quote_size(size));

	uint8_t *quote = malloc(*size);

	if (!quote)
		err(1, "malloc");
	check("sgx_qe_get_quote", sgx_qe_get_quote(&report, *size, quote));
	return quote;
}

/* The relying party's side. Unless the policy names the enclave, it must check MRENCLAVE too. */
static void verify(const uint8_t *quote, uint32_t size, const sgx_report_data_t *expected)
{
	const sgx_report_body_t *body = &((const sgx_quote3_t *)quote)->report_body;
	sgx_ql_qv_result_t result;
	uint32_t expired;

	check("sgx_qv_verify_quote",
	      sgx_qv_verify_quote(quote, size, NULL, time(NULL), &expired, &result, NULL, 0, NULL));
	check("the verdict", result);
	if (expired)
		errx(1, "the collateral has expired");
	if (memcmp(&body->report_data, expected, sizeof(*expected)) != 0)
		errx(1, "the quote answers another nonce");

	printf("trusted: MRENCLAVE ");
	for (size_t i = 0; i < sizeof(body->mr_enclave.m); i++)
		printf("%02x", body->mr_enclave.m[i]);
	printf("\n");
}

int main(int argc, char **argv)
{
	sgx_report_data_t nonce = { 0 };
	uint32_t size;

	if (argc != 3 || strlen(argv[2]) > sizeof(nonce.d))
		errx(2, "usage: quote ENCLAVE NONCE, with a nonce of at most 64 bytes");
	memcpy(nonce.d, argv[2], strlen(argv[2]));

	uint8_t *quote = get_quote(load(argv[1]), &nonce, &size);

	verify(quote, size, &nonce);
	free(quote);
	return 0;
}
