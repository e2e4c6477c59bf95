/* SPDX-License-Identifier: MIT */
/*
 * NestedSGX's verifier, for relying parties. Link with -lnestedsgx_verify.
 *
 * It is the code of `nestedsgx verify`, and needs no SNP, driver, network or
 * files. It keeps no state, so any thread may call it at any time.
 */
#ifndef NESTEDSGX_VERIFY_H
#define NESTEDSGX_VERIFY_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A quote. The policy or the options must give its report data. */
#define NESTEDSGX_QUOTE 1
/* The X.509 certificate of a TLS server with which a handshake has finished. */
#define NESTEDSGX_CERTIFICATE 2
/* A bare SNP report from VMPL0. Its software is not judged, so the policy has only [platform]. */
#define NESTEDSGX_SNP_REPORT 3

/* The results, which are the exit statuses of `nestedsgx verify`. */
#define NESTEDSGX_TRUSTED 0
#define NESTEDSGX_REFUSED 1
#define NESTEDSGX_UNREADABLE 2

/*
 * Verifies evidence of one of the kinds above, under the text of a policy file.
 * Each has at most 1 MiB.
 *
 * options is NULL or a JSON object. An unknown key is an error.
 *
 *   "report_data"   the expected report data, in hex
 *   "trust_roots"   roots to trust besides AMD's, such as the emulator's
 *   "certificates"  VCEKs, VLEKs and chains, if the evidence lacks its own
 *   "crls"          revocation lists, of which one must then be current
 *   "at"            the time of the check in seconds since 1970, by default now
 *
 * The three lists hold one string for each file: PEM, or base64 of any form.
 *
 * Unless verdict is NULL, *verdict becomes the JSON that `nestedsgx verify --json`
 * prints, whatever the result. Pass it to nestedsgx_verdict_free().
 */
int nestedsgx_verify(int kind, const void *evidence, size_t evidence_size, const void *policy,
		     size_t policy_size, const char *options, char **verdict);

/* Frees a verdict. NULL is ignored. */
void nestedsgx_verdict_free(char *verdict);

#ifdef __cplusplus
}
#endif

#endif
