/*
 * A plain Linux program, built with no SDK. It counts its runs in a file, which the manifest has
 * Gramine encrypt under a seal key, and reads a quote from Gramine's /dev/attestation.
 */

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define COUNT "/sealed/visits.sealed"

static size_t load(const char *path, void *buffer, size_t capacity)
{
	int file = open(path, O_RDONLY);
	ssize_t size = file < 0 ? -1 : read(file, buffer, capacity);

	if (size < 0 || close(file) != 0)
		err(1, "%s", path);
	return (size_t)size;
}

static void store(const char *path, const void *bytes, size_t size)
{
	int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	if (file < 0 || write(file, bytes, size) != (ssize_t)size || close(file) != 0)
		err(1, "%s", path);
}

int main(void)
{
	static char quote[8192];
	char message[64] = { 0 };
	unsigned int visits = 0;

	if (access(COUNT, F_OK) == 0 || errno != ENOENT)
		load(COUNT, &visits, sizeof(visits));
	visits++;
	store(COUNT, &visits, sizeof(visits));

	snprintf(message, sizeof(message), "visit %u", visits);
	store("/dev/attestation/user_report_data", message, sizeof(message));
	store("/quote.bin", quote, load("/dev/attestation/quote", quote, sizeof(quote)));
	puts(message);
	return 0;
}
