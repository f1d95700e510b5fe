# What differs when the programs are built for macOS, on a Mac or by `make macos`.

# Homebrew's directory, or that of the cross build's libraries.
LIBRARY_PREFIX ?= $(shell brew --prefix)
LIBRARY_PREFIX := $(LIBRARY_PREFIX)

# Homebrew keeps a library that macOS also has, in an older version, out of its main directories.
prefixes := $(wildcard $(addprefix $(LIBRARY_PREFIX)/opt/,sqlite ncurses)) $(LIBRARY_PREFIX)
PROJECT_CPPFLAGS += -D_DARWIN_C_SOURCE -include base/compat_darwin.h $(prefixes:%=-isystem %/include)
PROJECT_LDFLAGS := -Wl,-dead_strip $(prefixes:%=-L%/lib)

MSGPACK := $(if $(wildcard $(LIBRARY_PREFIX)/lib/libmsgpack-c.*),-lmsgpack-c,-lmsgpackc)
LIBRARY_LIBS := $(MSGPACK)
DAEMON_LIBS := $(MSGPACK) -levent_core -linih
CLIENT_LIBS := $(MSGPACK) $(filter-out -lmsgpackc -ldw -lelf -liberty -llzma -lz -ltinfo,$(CLIENT_LIBS))

# All that reads ELF is left out with the Linux back end.
LEFT_OUT := %_linux.c kernel-bridge/linux/% $(addprefix base/,elf_% go_% cfi_%) \
	$(addprefix client/symbols/,debug_files.c debuginfod.c dwarf_% elf_symbols.c go_% \
	mini_debug_info.c plt.c symbol_table.c vdso.c)

LIBRARY := $(BUILD)/lib/libprofilerd.dylib
