// Writes a made-up recording: `busy_server FILE THREADS SWITCHES SAMPLES`.
#include "tests/unit/busy_server.h"

#include <err.h>

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: busy_server FILE THREADS SWITCHES SAMPLES");
	struct busy_server server = { .cpus = 8,
				      .threads = (uint32_t)strtoul(argv[2], NULL, 10),
				      .stacks = 50000,
				      .switches = strtoull(argv[3], NULL, 10),
				      .samples = strtoull(argv[4], NULL, 10) };
	struct error error;
	if (busy_server_write(&server, argv[1], &error) < 0)
		errx(1, "%s", error.message);
}
