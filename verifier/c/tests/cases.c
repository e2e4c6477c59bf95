// SPDX-License-Identifier: MIT
/* Usage: cases EVIDENCE_FOLDER ROOT_IN_BASE64. The library as a C program sees it. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <nestedsgx_verify.h>

struct file {
	char bytes[16384];
	size_t size;
};

static int passed, failed;

static void load(struct file *file, const char *name)
{
	FILE *stream = fopen(name, "rb");

	if (!stream) {
		perror(name);
		exit(1);
	}
	file->size = fread(file->bytes, 1, sizeof(file->bytes), stream);
	fclose(stream);
}

static void count(bool is_right, int line, const char *verdict)
{
	*(is_right ? &passed : &failed) += 1;
	if (!is_right)
		fprintf(stderr, "line %d: %s\n", line, verdict);
}

#define EXPECT(result, words, ...) do { \
	char *verdict = NULL; \
	int found = nestedsgx_verify(__VA_ARGS__, &verdict); \
	count(found == (result) && strstr(verdict, words), __LINE__, verdict); \
	nestedsgx_verdict_free(verdict); \
} while (0)
#define FILE_(file) (file).bytes, (file).size

int main(int argc, char **argv)
{
	static struct file quote, bare, report, policy, vcek;
	char trusting[8192], other_data[8192], too_late[8192];

	if (argc != 3 || chdir(argv[1]))
		return 1;
	load(&quote, "quote");
	load(&bare, "bare-quote");
	load(&report, "report");
	load(&policy, "policy.toml");
	load(&vcek, "certificates/vcek.der");
	snprintf(trusting, sizeof(trusting), "{\"trust_roots\": [\"%s\"], \"crls\": null}", argv[2]);
	snprintf(other_data, sizeof(other_data), "{\"trust_roots\": [\"%s\"], \"report_data\": \"01\"}", argv[2]);
	snprintf(too_late, sizeof(too_late), "{\"trust_roots\": [\"%s\"], \"at\": 5000000000}", argv[2]);

	EXPECT(NESTEDSGX_TRUSTED, "{\"trusted\":true,\"emulated\":true,", NESTEDSGX_QUOTE, FILE_(quote), FILE_(policy), trusting);
	EXPECT(NESTEDSGX_REFUSED, "\"emulated_root\"", NESTEDSGX_QUOTE, FILE_(quote), FILE_(policy), NULL);
	EXPECT(NESTEDSGX_REFUSED, "\"report_data_mismatch\"", NESTEDSGX_QUOTE, FILE_(quote), FILE_(policy), other_data);
	EXPECT(NESTEDSGX_REFUSED, "\"certificate_expired\"", NESTEDSGX_QUOTE, FILE_(quote), FILE_(policy), too_late);
	EXPECT(NESTEDSGX_REFUSED, "\"certificate_missing\"", NESTEDSGX_QUOTE, FILE_(bare), FILE_(policy), trusting);
	EXPECT(NESTEDSGX_REFUSED, "\"quote_missing\"", NESTEDSGX_CERTIFICATE, FILE_(vcek), FILE_(policy), trusting);
	EXPECT(NESTEDSGX_REFUSED, "\"certificate_missing\"", NESTEDSGX_SNP_REPORT, FILE_(report), NULL, 0, trusting);
	EXPECT(NESTEDSGX_UNREADABLE, "\"invalid_policy\"", NESTEDSGX_SNP_REPORT, FILE_(report), FILE_(policy), trusting);
	EXPECT(NESTEDSGX_UNREADABLE, "\"malformed\"", NESTEDSGX_CERTIFICATE, FILE_(quote), FILE_(policy), trusting);
	EXPECT(NESTEDSGX_UNREADABLE, "\"invalid_policy\"", NESTEDSGX_QUOTE, FILE_(quote), FILE_(quote), trusting);
	EXPECT(NESTEDSGX_UNREADABLE, "is empty", NESTEDSGX_QUOTE, NULL, 0, FILE_(policy), NULL);
	EXPECT(NESTEDSGX_UNREADABLE, "is NULL", NESTEDSGX_QUOTE, NULL, 1, FILE_(policy), NULL);
	EXPECT(NESTEDSGX_UNREADABLE, "no kind", 0, FILE_(quote), FILE_(policy), NULL);
	EXPECT(NESTEDSGX_UNREADABLE, "unknown field `nonce`", NESTEDSGX_QUOTE, FILE_(quote), FILE_(policy), "{\"nonce\": 1}");
	EXPECT(NESTEDSGX_UNREADABLE, "invalid type: null", NESTEDSGX_QUOTE, FILE_(quote), FILE_(policy), "{\"report_data\": null}");
	EXPECT(NESTEDSGX_UNREADABLE, "crls[0]", NESTEDSGX_QUOTE, FILE_(quote), FILE_(policy), "{\"crls\": [\"x\"]}");

	count(nestedsgx_verify(NESTEDSGX_QUOTE, FILE_(quote), FILE_(policy), trusting, NULL) == NESTEDSGX_TRUSTED,
	      __LINE__, "no verdict");
	nestedsgx_verdict_free(NULL);
	printf("%d passed, %d failed\n", passed, failed);
	return failed != 0;
}
