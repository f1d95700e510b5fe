#include "client/symbols/symbols.h"

#include <string.h>

#include "client/symbols/elf_symbols.h"

struct symbolizer {
	struct debug_files *debug_files;
	struct answer answer;
};

struct symbol_file {
	struct symbolizer *symbolizer;
	char *path;
	struct elf_layout layout;
	struct debug_request request; // holds the file open until the first lookup
	struct elf_symbols *symbols;
};

struct symbolizer *symbolizer_create(const struct symbolizer_options *options)
{
	AUTO_FREE struct symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
	if (!symbolizer)
		return NULL;
	symbolizer->debug_files = debug_files_create(options);
	return symbolizer->debug_files ? TAKE_PTR(symbolizer) : NULL;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	debug_files_destroy(symbolizer->debug_files);
	answer_deinit(&symbolizer->answer);
	free(symbolizer);
}

struct answer *symbolizer_answer(struct symbolizer *symbolizer)
{
	return &symbolizer->answer;
}

struct symbol_file *symbol_file_open(struct symbolizer *symbolizer,
				     const struct symbol_file_origin *origin)
{
	AUTO(elf_file_cleanup) struct elf_file *program = elf_file_open(origin->fd);
	AUTO_FREE char *path = strdup(origin->path ? origin->path : "");
	struct symbol_file *file = path ? calloc(1, sizeof(*file)) : NULL;
	if (!file)
		return NULL;
	file->symbolizer = symbolizer;
	file->path = TAKE_PTR(path);
	file->request = (struct debug_request){
		.build_id = build_id_from(origin->build_id, origin->build_id_size),
		.path = file->path,
		.pid = origin->pid,
	};
	// A file that was overwritten in place since it was mapped has another program's names.
	if (program && (!file->request.build_id.size ||
			build_id_equal(&program->build_id, &file->request.build_id))) {
		file->layout = program->layout;
		file->request.build_id = program->build_id;
		file->request.program = TAKE_PTR(program);
	}
	return file;
}

void symbol_file_close(struct symbol_file *file)
{
	if (!file)
		return;
	elf_file_close(file->request.program);
	elf_symbols_destroy(file->symbols);
	free(file->path);
	free(file);
}

uint64_t symbol_file_address(struct symbol_file *file, uint64_t offset)
{
	uint64_t address;
	return elf_layout_address(&file->layout, offset, &address) ? address : offset;
}

static struct answer *begin_lookup(struct symbol_file *file, uint64_t file_address)
{
	if (!file->symbols) {
		file->symbols = elf_symbols_create(file->symbolizer->debug_files, &file->request);
		elf_file_close(TAKE_PTR(file->request.program));
	}
	answer_begin(&file->symbolizer->answer, file_address);
	return &file->symbolizer->answer;
}

const struct symbol *symbol_file_lookup(struct symbol_file *file, uint64_t file_address)
{
	struct answer *answer = begin_lookup(file, file_address);
	if (file->symbols)
		elf_symbols_lookup(file->symbols, file_address, answer);
	return answer_finish(answer);
}

const char *symbol_file_variable(struct symbol_file *file, uint64_t file_address)
{
	struct answer *answer = begin_lookup(file, file_address);
	if (file->symbols)
		elf_symbols_variable(file->symbols, file_address, answer);
	return answer_finish(answer)->frames[0].function;
}
