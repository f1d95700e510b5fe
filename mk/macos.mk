# Cross builds for macOS, with zig as the compiler. What they fetch is kept in $(MACOS)/cache.
MACOS := $(BUILD)/macos
MACOS_ARCHS ?= arm64 x86_64
ZIG := $(MACOS)/cache/zig/bin/zig
DARWIN_FILES = $(shell find base kernel-bridge daemon client -name '*_darwin.c')

.PHONY: macos macos-check test-mac

$(ZIG):
	@command -v micromamba >/dev/null || \
		{ echo 'zig comes from conda-forge: install micromamba'; exit 1; }
	micromamba create -q -y -p $(abspath $(MACOS))/cache/zig --override-channels -c conda-forge zig=0.15.2

$(MACOS)/cache/cc-%: | $(ZIG)
	@printf '#!/bin/sh\nZIG_GLOBAL_CACHE_DIR="%s" exec "%s" cc -target %s-macos.13.0 -fno-sanitize=undefined "$$@"\n' \
		'$(abspath $(@D))/zig-cache' '$(abspath $(ZIG))' $(subst arm64,aarch64,$*) >$@
	@chmod +x $@

# One at a time, since they share their sources.
$(MACOS)/cache/%/done: tools/fetch-macos-libraries | $(MACOS)/cache/cc-%
	CC='$(abspath $|)' flock $(MACOS)/cache $< $* $(MACOS)/cache $(@D)
	@touch $@

for_macos = $(MAKE) -s $(PARALLEL) SYSTEM=darwin CC=$(MACOS)/cache/cc-$(1) AR=llvm-ar BUILD=$(2) \
	LIBRARY_PREFIX=$(3)

macos: $(MACOS_ARCHS:%=macos-%)

macos-%: $(MACOS)/cache/%/done
	+@$(call for_macos,$*,$(MACOS)/$*,$(<D)) LDFLAGS='-Wl,-rpath,@executable_path/../lib' all
	@cp -a $(foreach name,sqlite3 zstd deflate,$(<D)/lib/lib$(name).*dylib) $(MACOS)/$*/lib/
	@echo 'built $(MACOS)/$*/bin'

# Debian's headers of the portable libraries stand in for their macOS builds.
$(MACOS)/cache/headers/include:
	@mkdir -p $@
	@ln -s $(wildcard $(addprefix /usr/include/,event2 msgpack* jansson*.h ini.h sqlite3.h zstd*.h \
		libdeflate.h xxhash.h ncurses* curses.h unctrl.h */curl)) $@

# For CI: compiles every file with warnings as errors, and links without the libraries.
macos-check: $(MACOS_ARCHS:%=$(MACOS)/cache/cc-%) | $(MACOS)/cache/headers/include
	+@$(call for_macos,arm64,$(MACOS)/check,$(MACOS)/cache/headers) CFLAGS='-O0 -g0 -Werror' \
		DAEMON_LIBS= CLIENT_LIBS= LIBRARY_LIBS= PROJECT_LDFLAGS='-Wl,-undefined,dynamic_lookup' all
	+@$(call for_macos,x86_64,$(MACOS)/check-x86_64,$(MACOS)/cache/headers) CFLAGS='-O0 -g0 -Werror' \
		$(DARWIN_FILES:%.c=$(MACOS)/check-x86_64/objects/%.o)
	@clang-tidy --quiet $(DARWIN_FILES) -- $(PROJECT_CPPFLAGS) -include base/compat_darwin.h -w \
		-target arm64-apple-macos13 -fno-caret-diagnostics -nostdlibinc \
		-isystem $(MACOS)/cache/zig/lib/zig/libc/include/any-macos-any
	@echo 'macos-check: clean'

# On a Mac: the system tests that need nothing of Linux.
test-mac: all
	TMPDIR=/tmp PROFILERD_BUILD=$(BUILD) $(PYTHON) tests/run.py tests/system/test_any_system.py \
		tests/system/test_kdebug_records.py
