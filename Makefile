# Builds everything under build/. CONTRIBUTING.md lists the targets.
VERSION := 0.1.0
BUILD ?= build

CFLAGS ?= -O2 -g
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wundef \
	-Wvla -Wno-unused-parameter -Wno-missing-field-initializers -Wno-format-nonliteral
PROJECT_CPPFLAGS := -I. -Iprotocol -I$(BUILD)/generated -D_GNU_SOURCE \
	-DPROFILERD_VERSION='"$(VERSION)"'
PROJECT_CFLAGS := -std=gnu11 -fPIC -fvisibility=hidden -fstack-protector-strong -pthread \
	-ffunction-sections -fdata-sections -ffile-prefix-map=$(CURDIR)=. $(WARNINGS)
PROJECT_LDFLAGS := -pthread -Wl,--as-needed,--gc-sections,-z,relro,-z,now
COMPILE = $(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(CFLAGS) $(PROJECT_LDFLAGS) $(LDFLAGS)

LIBRARY_LIBS := -lmsgpackc
DAEMON_LIBS := $(LIBRARY_LIBS) -levent_core -lbpf -ldw -lelf -ldeflate -lz -lzstd -lZydis -lseccomp \
	-lcap -linih -lsystemd
CLIENT_LIBS := $(LIBRARY_LIBS) -levent_extra -levent_core -lsqlite3 -lzstd -ljansson -ldw -lelf -liberty \
	-ldeflate -llzma -lz -lncursesw -ltinfo -lm

LEFT_OUT := %_darwin.c
LIBRARY := $(BUILD)/lib/libprofilerd.so
SYSTEM ?= $(if $(filter Darwin,$(shell uname)),darwin,linux)
ifeq ($(SYSTEM),darwin)
include mk/darwin.mk
endif

sources = $(sort $(filter-out %.bpf.c $(LEFT_OUT),$(shell find $(wildcard $(1)) /dev/null -name '*.c')))
objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(call sources,$(1)))

COMMON_OBJECTS := $(call objects,base protocol)
DAEMON_OBJECTS := $(call objects,kernel-bridge daemon)
CLIENT_OBJECTS := $(call objects,client)
OBJECTS := $(COMMON_OBJECTS) $(DAEMON_OBJECTS) $(CLIENT_OBJECTS)

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/bin/profilerd $(BUILD)/bin/profctl $(LIBRARY)

$(BUILD)/objects/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

BPF_ARCH = $(if $(filter aarch64%,$(shell $(CC) -dumpmachine)),arm64,x86)
BPF_FLAGS = -target bpf -mcpu=v3 -D__TARGET_ARCH_$(BPF_ARCH) -O2 -g -Wall -I. \
	-idirafter $(SYSROOT)/usr/include/$(shell $(CC) -print-multiarch) -ffile-prefix-map=$(CURDIR)=.
GENERATED_HEADERS += $(BUILD)/generated/capture.skeleton.h

# Linking drops the DWARF, and keeps the BTF that loading needs.
$(BUILD)/generated/capture.skeleton.h: kernel-bridge/linux/bpf/capture.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -MT $@ -MF $@.d -c $< -o $@.debug.o
	$(BPFTOOL) gen object $@.o $@.debug.o
	$(BPFTOOL) gen skeleton $@.o name capture_bpf >$@
$(BUILD)/objects/kernel-bridge/linux/programs.o: $(BUILD)/generated/capture.skeleton.h

# An archive, so that each program takes only the modules that it uses.
$(BUILD)/common.a: $(COMMON_OBJECTS)
$(BUILD)/everything.a: $(filter-out %/main.o,$(OBJECTS))
$(BUILD)/%.a:
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/bin/profilerd: $(DAEMON_OBJECTS) $(BUILD)/common.a
	@mkdir -p $(@D)
	$(LINK) $^ $(DAEMON_LIBS) -o $@

$(BUILD)/bin/profctl: $(CLIENT_OBJECTS) $(BUILD)/common.a
	@mkdir -p $(@D)
	$(LINK) $^ $(CLIENT_LIBS) -o $@

$(BUILD)/lib/libprofilerd.so: $(call objects,client/lib) $(BUILD)/common.a client/lib/profilerd.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,libprofilerd.so.0,--no-undefined \
		-Wl,--version-script=$(filter %.map,$^) $(filter-out %.map,$^) $(LIBRARY_LIBS) -o $@.0
	ln -sf libprofilerd.so.0 $@

$(BUILD)/lib/libprofilerd.dylib: $(call objects,client/lib) $(BUILD)/common.a
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-install_name,$(LIBDIR)/libprofilerd.dylib $^ $(LIBRARY_LIBS) -o $@

$(BUILD)/tests/%: $(BUILD)/objects/tests/%.o $(BUILD)/everything.a
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(filter %.a,$^) $(DAEMON_LIBS) $(CLIENT_LIBS) -lcmocka -o $@

clean:
	rm -rf $(BUILD)

include mk/web.mk mk/deps.mk mk/test.mk mk/lint.mk mk/install.mk mk/macos.mk

-include $(shell find $(BUILD) \( -path $(BUILD)/vm -o -path $(BUILD)/macos \) -prune -o -type f -name '*.d' -print 2>/dev/null)
