#include "client/symbols/symbols.h"

#include "base/cleanup.h"
#include "client/symbols/elf_program.h"
#include "client/symbols/macho_program.h"

struct symbolizer {
	struct debug_files *debug_files;
	struct macho_finder macho_finder;
	struct answer answer;
};

// It is one or the other.
struct symbol_file {
	struct symbolizer *symbolizer;
	struct macho_program *macho;
	struct elf_program *elf;
};

struct symbolizer *symbolizer_create(const struct symbolizer_options *options)
{
	AUTO_FREE struct symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
	if (!symbolizer)
		return NULL;
	if (options)
		symbolizer->macho_finder.options = *options;
	symbolizer->debug_files = debug_files_create(options);
	return symbolizer->debug_files ? TAKE_PTR(symbolizer) : NULL;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	debug_files_destroy(symbolizer->debug_files);
	macho_finder_deinit(&symbolizer->macho_finder);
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
	AUTO_CLOSE int fd = origin->fd;
	AUTO_FREE struct symbol_file *file = calloc(1, sizeof(*file));
	if (!file)
		return NULL;
	file->symbolizer = symbolizer;
	file->macho = macho_program_open(&symbolizer->macho_finder, origin);
	if (file->macho)
		return TAKE_PTR(file);
	struct symbol_file_origin moved = *origin;
	moved.fd = TAKE_FD(fd);
	file->elf = elf_program_open(symbolizer->debug_files, &moved);
	return file->elf ? TAKE_PTR(file) : NULL;
}

void symbol_file_close(struct symbol_file *file)
{
	if (!file)
		return;
	macho_program_close(file->macho);
	elf_program_close(file->elf);
	free(file);
}

uint64_t symbol_file_address(struct symbol_file *file, uint64_t offset)
{
	return file->elf ? elf_program_address(file->elf, offset) : offset;
}

const struct symbol *symbol_file_lookup(struct symbol_file *file, uint64_t file_address)
{
	struct answer *answer = &file->symbolizer->answer;
	answer_begin(answer, file_address);
	if (file->elf)
		elf_program_lookup(file->elf, file_address, answer);
	else
		macho_program_lookup(file->macho, file_address, answer);
	return answer_finish(answer);
}

const char *symbol_file_variable(struct symbol_file *file, uint64_t file_address)
{
	struct answer *answer = &file->symbolizer->answer;
	answer_begin(answer, file_address);
	if (file->elf)
		elf_program_variable(file->elf, file_address, answer);
	else
		macho_program_variable(file->macho, file_address, answer);
	return answer_finish(answer)->frames[0].function;
}
