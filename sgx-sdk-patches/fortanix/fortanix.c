// SPDX-License-Identifier: MIT
/* The library's start, in the runner or in a script or wrapper that has inherited it. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "fortanix.h"

struct hidden hidden;
char **runner_arguments;

/* All at once, by the first allocation at the latest: after that, dlsym() may call free(). */
void find_hidden(void)
{
	hidden.malloc = dlsym(RTLD_NEXT, "malloc");
	hidden.realloc = dlsym(RTLD_NEXT, "realloc");
	hidden.free = dlsym(RTLD_NEXT, "free");
	hidden.read = dlsym(RTLD_NEXT, "read");
	hidden.connect = dlsym(RTLD_NEXT, "connect");
	hidden.sched_getaffinity = dlsym(RTLD_NEXT, "sched_getaffinity");
}

/* glibc gives constructors the arguments of main(). */
__attribute__((constructor)) static void start(int argc, char **argv)
{
	find_hidden();
	if (argc > 0 && !strcmp(program_invocation_short_name, "ftxsgx-runner"))
		runner_arguments = argv;
}
