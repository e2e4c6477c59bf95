/* SPDX-License-Identifier: MIT */
/*
 * Quotes, for programs in a NestedSGX guest. Link with -lnestedsgx_client.
 *
 * Any thread may call these. Each returns 0 or a negative errno:
 *
 *   -ENOENT     this is no NestedSGX guest, or its driver is not loaded
 *   -EINVAL     a pointer is NULL
 *   -ETIMEDOUT  the host has throttled the SNP firmware for a minute
 *   -EIO        the firmware failed
 *   -EPROTONOSUPPORT
 *               the driver or the monitor does not fit this library; a line on
 *               standard error names both versions
 */
#ifndef NESTEDSGX_CLIENT_H
#define NESTEDSGX_CLIENT_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The sizes of Intel's sgx_target_info_t and sgx_report_t. */
#define NESTEDSGX_CLIENT_TARGET_INFO_SIZE 512
#define NESTEDSGX_CLIENT_REPORT_SIZE 432

/* No quote is larger. */
#define NESTEDSGX_CLIENT_MAX_QUOTE_SIZE 8191

/* Writes the TARGETINFO at which an enclave aims a report to have it quoted. */
int nestedsgx_client_target_info(void *target_info);

/*
 * Turns such a report into a quote, with the certificates of the folder that
 * NESTEDSGX_CERTS names, or of /run/nestedsgx/certs. *size is the size of the
 * buffer, and becomes that of the quote. The buffer is written only on success.
 *
 *   -EBADMSG    the report is damaged, from another boot, or aimed elsewhere
 *   -ERANGE     the buffer is too small; it may be NULL if *size is 0
 *   -ENOKEY     the named folder is missing, or a certificate in it is unreadable
 */
int nestedsgx_client_quote(const void *report, void *quote, size_t *size);

/*
 * Makes later quotes show the firmware that runs now.
 *
 *   -EPERM      the caller lacks CAP_SYS_ADMIN
 */
int nestedsgx_client_refresh(void);

#ifdef __cplusplus
}
#endif

#endif
