#include "base/linux_level.h"

#include <stdlib.h>
#include <string.h>

uint64_t linux_level(const char *release, const char *version)
{
	// Debian's release says 6.1.0 for every level.
	const char *debian = strstr(version, "Debian ");
	const char *numbers = debian ? debian + strlen("Debian ") : release;
	unsigned long parts[3] = { 0 };
	for (size_t i = 0; i < 3; i++) {
		char *end;
		parts[i] = strtoul(numbers, &end, 10);
		numbers = end + (*end == '.');
	}
	return LINUX_LEVEL(parts[0], parts[1], parts[2]);
}
