// SPDX-License-Identifier: MIT
/*
 * An enclave has no environment, so it looks for the services of
 * `nestedsgx-quote serve` on their usual ports. If the command that started
 * the runner has taken other ports, the enclave's connections are led there.
 * That holds for any loader, since only that command sets the variables.
 */
#include <arpa/inet.h>
#include <netinet/in.h>
#include <stdint.h>
#include <string.h>

#include "fortanix.h"

static const struct {
	uint16_t port;
	const char *variable;
} services[] = {
	{ 7340, "NESTEDSGX_QUOTE_PORT" },
	{ 7341, "NESTEDSGX_STORE_PORT" },
};

static uint16_t port_for(uint16_t port)
{
	for (size_t i = 0; i < sizeof(services) / sizeof(services[0]); i++) {
		const char *value = services[i].port == port ? getenv(services[i].variable) : NULL;
		unsigned long other = value ? strtoul(value, NULL, 10) : 0;

		if (other > 0 && other <= UINT16_MAX)
			return other;
	}
	return port;
}

/* With _GNU_SOURCE, glibc declares the address as a union of pointers. */
EXPORT int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t size)
{
	struct sockaddr_in target;

	if (size != sizeof(target))
		return NEXT(connect)(socket, address, size);
	memcpy(&target, address.__sockaddr__, size);
	if (target.sin_family == AF_INET && target.sin_addr.s_addr == htonl(INADDR_LOOPBACK))
		target.sin_port = htons(port_for(ntohs(target.sin_port)));
	return NEXT(connect)(socket, &target, size);
}
