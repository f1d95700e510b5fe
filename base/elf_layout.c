#include "base/elf_layout.h"

#include <gelf.h>
#include <string.h>

#include "base/macros.h"

// Bounds on what a corrupt header can make us read.
#define NOTES_MAX_BYTES (64 * KIB)
#define PROGRAM_HEADERS_MAX 256

Elf *elf_open(int fd)
{
	elf_version(EV_CURRENT);
	AUTO(elf_cleanup) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	return elf && elf_kind(elf) == ELF_K_ELF ? TAKE_PTR(elf) : NULL;
}

static void find_build_id(Elf *elf, const GElf_Phdr *header, struct elf_layout *layout)
{
	Elf_Data *notes = elf_getdata_rawchunk(elf, (int64_t)header->p_offset,
					       MIN(header->p_filesz, NOTES_MAX_BYTES),
					       header->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
	GElf_Nhdr note;
	size_t at = 0, name_at, value_at;
	while (notes && (at = gelf_getnote(notes, at, &note, &name_at, &value_at))) {
		const char *bytes = notes->d_buf;
		if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
		    memcmp(bytes + name_at, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) != 0)
			continue;
		layout->build_id_size = MIN(note.n_descsz, ELF_BUILD_ID_MAX);
		memcpy(layout->build_id, bytes + value_at, layout->build_id_size);
	}
}

int elf_layout_read(Elf *elf, struct elf_layout *layout_ret)
{
	GElf_Ehdr file;
	size_t header_count;
	if (!gelf_getehdr(elf, &file) || elf_getphdrnum(elf, &header_count) < 0 ||
	    header_count > PROGRAM_HEADERS_MAX)
		return -ENOEXEC;

	*layout_ret = (struct elf_layout){ .machine = file.e_machine,
					   .is_64_bit = file.e_ident[EI_CLASS] == ELFCLASS64,
					   .entry = file.e_entry };
	for (size_t i = 0; i < header_count; i++) {
		GElf_Phdr header;
		if (!gelf_getphdr(elf, (int)i, &header))
			return -ENOEXEC;
		if (header.p_type == PT_NOTE)
			find_build_id(elf, &header, layout_ret);
		if (header.p_type == PT_LOAD && layout_ret->segment_count < ELF_SEGMENTS_MAX)
			layout_ret->segments[layout_ret->segment_count++] = (struct elf_segment){
				.offset = header.p_offset,
				.file_size = header.p_filesz,
				.address = header.p_vaddr,
				.memory_size = header.p_memsz,
				.executable = header.p_flags & PF_X,
			};
	}
	return 0;
}

bool elf_layout_address(const struct elf_layout *layout, uint64_t offset, uint64_t *address_ret)
{
	// With lld, the first page of code also holds the end of the segment before, which has
	// other addresses.
	const struct elf_segment *found = NULL;
	for (size_t i = 0; i < layout->segment_count && !(found && found->executable); i++) {
		const struct elf_segment *segment = &layout->segments[i];
		bool holds = offset - segment->offset < segment->file_size;
		bool shares_page =
			offset < segment->offset &&
			segment->offset - offset <= segment->offset % (uint64_t)getpagesize();
		if (holds ? !found || segment->executable : shares_page && segment->executable)
			found = segment;
	}
	if (found)
		*address_ret = offset - found->offset + found->address;
	return found;
}
