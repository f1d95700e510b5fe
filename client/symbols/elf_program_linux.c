#include "client/symbols/elf_program.h"

#include <string.h>

#include "client/symbols/elf_symbols.h"

struct elf_program {
	struct debug_files *debug_files;
	char *path;
	struct elf_layout layout;
	struct debug_request request; // holds the file open until the first lookup
	struct elf_symbols *symbols;
};

struct elf_program *elf_program_open(struct debug_files *debug_files,
				     const struct symbol_file_origin *origin)
{
	AUTO(elf_file_cleanup) struct elf_file *file = elf_file_open(origin->fd);
	AUTO_FREE char *path = strdup(origin->path ? origin->path : "");
	struct elf_program *program = path ? calloc(1, sizeof(*program)) : NULL;
	if (!program)
		return NULL;
	program->debug_files = debug_files;
	program->path = TAKE_PTR(path);
	program->request = (struct debug_request){
		.build_id = build_id_from(origin->build_id, origin->build_id_size),
		.path = program->path,
		.pid = origin->pid,
	};
	// A file that was overwritten in place since it was mapped has another program's names.
	if (file && (!program->request.build_id.size ||
		     build_id_equal(&file->build_id, &program->request.build_id))) {
		program->layout = file->layout;
		program->request.build_id = file->build_id;
		program->request.program = TAKE_PTR(file);
	}
	return program;
}

void elf_program_close(struct elf_program *program)
{
	if (!program)
		return;
	elf_file_close(program->request.program);
	elf_symbols_destroy(program->symbols);
	free(program->path);
	free(program);
}

uint64_t elf_program_address(const struct elf_program *program, uint64_t offset)
{
	uint64_t address;
	return elf_layout_address(&program->layout, offset, &address) ? address : offset;
}

static bool load(struct elf_program *program)
{
	if (!program->symbols) {
		program->symbols = elf_symbols_create(program->debug_files, &program->request);
		elf_file_close(TAKE_PTR(program->request.program));
	}
	return program->symbols;
}

void elf_program_lookup(struct elf_program *program, uint64_t address, struct answer *answer)
{
	if (load(program))
		elf_symbols_lookup(program->symbols, address, answer);
}

void elf_program_variable(struct elf_program *program, uint64_t address, struct answer *answer)
{
	if (load(program))
		elf_symbols_variable(program->symbols, address, answer);
}
