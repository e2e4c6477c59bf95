// SPDX-License-Identifier: MIT
/*
 * Usage: slow-clients PORT|SOCKET COUNT
 *
 * Connects COUNT times, and begins a request on each connection. It then prints a line, and goes on
 * sending a byte now and then on those that are still open, until it is killed.
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

static int connect_to(const char *place)
{
	struct sockaddr_in port = { AF_INET, htons(atoi(place)), { htonl(INADDR_LOOPBACK) }, { 0 } };
	struct sockaddr_un path = { .sun_family = AF_UNIX };
	int is_path = place[0] == '/', fd = socket(is_path ? AF_UNIX : AF_INET, SOCK_STREAM, 0);

	snprintf(path.sun_path, sizeof(path.sun_path), "%s", place);
	if (is_path ? connect(fd, (void *)&path, sizeof(path)) : connect(fd, (void *)&port, sizeof(port)))
		err(1, "%s", place);
	return fd;
}

int main(int argc, char **argv)
{
	/* To AESM this is the length of a request, and to the other service the start of a report. */
	const uint32_t start = 60000;
	int count = argc == 3 ? atoi(argv[2]) : 0, clients[count + 1];

	for (int i = 0; i < count; i++) {
		clients[i] = connect_to(argv[1]);
		send(clients[i], &start, sizeof(start), MSG_NOSIGNAL);
	}
	puts("connected");
	fflush(stdout);
	while (sleep(10) == 0)
		for (int i = 0; i < count; i++)
			send(clients[i], "", 1, MSG_NOSIGNAL);
}
