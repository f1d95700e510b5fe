// Recordings from Linux keep the names that they have, and gain none here.
#include "client/symbols/elf_program.h"

#include "base/cleanup.h"
#include "client/symbols/debuginfod.h"

static char nothing;

struct debug_files *debug_files_create(const struct symbolizer_options *options)
{
	return (struct debug_files *)&nothing;
}

void debug_files_destroy(struct debug_files *files)
{
}

struct elf_program *elf_program_open(struct debug_files *debug_files,
				     const struct symbol_file_origin *origin)
{
	fd_cleanup(&(int){ origin->fd });
	return (struct elf_program *)&nothing;
}

void elf_program_close(struct elf_program *program)
{
}

uint64_t elf_program_address(const struct elf_program *program, uint64_t offset)
{
	return offset;
}

void elf_program_lookup(struct elf_program *program, uint64_t address, struct answer *answer)
{
}

void elf_program_variable(struct elf_program *program, uint64_t address, struct answer *answer)
{
}

struct debuginfod *debuginfod_create(void)
{
	return NULL;
}

void debuginfod_destroy(struct debuginfod *debuginfod)
{
}
