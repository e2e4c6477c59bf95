// SPDX-License-Identifier: MIT
/*
 * Lets a test reach a guest that has no console. It gives each client of TCP port 80 a shell for
 * one line, but obeys "reboot" itself, since no other program of that guest can.
 */
#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/reboot.h>
#include <unistd.h>

static void serve(int client)
{
	char line[512];

	if (dup2(client, STDOUT_FILENO) < 0 || !fgets(line, sizeof(line), fdopen(client, "r")))
		err(1, "no command");
	if (!strcmp(line, "reboot\n"))
		reboot(RB_AUTOBOOT);
	execl("/bin/sh", "sh", "-c", line, NULL);
	err(1, "sh");
}

int main(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(80) };
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 1) ||
	    daemon(1, 1))
		err(1, "cannot listen");
	for (;;) {
		int client = accept(listener, NULL, NULL);

		if (client >= 0 && fork() == 0)
			serve(client);
		close(client);
	}
}
