# `make lint` checks what changed since its last run. ONLY=PATH... limits it to files or folders.
LINT := $(BUILD)/lint

lint_files = $(patsubst ./%,%,$(shell find $(or $(ONLY),.) \
	\( -name build -o -name .git -o -name node_modules \) -prune -o -type f \( $(1) \) -print))

.PHONY: lint lint-files
lint:
	@$(MAKE) -s -k $(PARALLEL) --output-sync lint-files

ifeq ($(MAKECMDGOALS),lint-files)
C_FILES := $(call lint_files,-name '*.c' ! -name '*_darwin.c')
FORMATTED_FILES := $(call lint_files,-name '*.[ch]' -o -name '*.cc' -o -name '*.cpp')
PYTHON_FILES := $(call lint_files,-name '*.py')
PAGE_FILES := $(filter client/web/page/%,$(call lint_files,-name '*.js' -o -name '*.ts'))
SHELL_FILES := $(shell grep -sIlE '^.!/bin/(ba)?sh|^. shellcheck shell=' /dev/null \
	$(call lint_files,-perm -u+x ! -name '*.py' -o -name '*.sh' -o -name '*.bash'))

lint-files: $(C_FILES:%=$(LINT)/%.compiled) $(FORMATTED_FILES:%=$(LINT)/%.formatted) \
	$(PYTHON_FILES:%=$(LINT)/%.flake8) $(SHELL_FILES:%=$(LINT)/%.shellcheck) \
	$(if $(PAGE_FILES),$(LINT)/page.checked) \
	$(patsubst %,$(LINT)/%.mypy,$(filter-out tests/%,$(PYTHON_FILES)))
	@echo "lint: clean"
endif

STAMP = mkdir -p $(@D) && touch $@
LINT_FLAGS = $(PROJECT_CPPFLAGS) -Iclient/lib $(PROJECT_CFLAGS) -O2 -Werror
# Workloads and fuzz targets define functions that no header declares.
$(LINT)/tests/workloads/% $(LINT)/tests/fuzz/%: LINT_FLAGS += -Wno-missing-prototypes

# Without carets, clang-tidy does not count the warnings that it hides in system headers.
# The analyzer's own budget for a function, 225000, takes four times as long as all the rest.
ANALYZER_NODES ?= 30000
tidy = clang-tidy --quiet $< -- $(1) -fno-caret-diagnostics \
	-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

# gcc finds some faults only while it optimises, so it compiles in full.
$(LINT)/%.c.compiled: %.c .clang-tidy tests/.clang-tidy | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	gcc $(LINT_FLAGS) -MMD -MP -MT $@ -MF $@.d -S $< -o /dev/null
	$(CLANG) $(LINT_FLAGS) -fsyntax-only $<
	$(call tidy,$(LINT_FLAGS))
	$(STAMP)

$(LINT)/%.bpf.c.compiled: %.bpf.c .clang-tidy
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -Werror -MMD -MP -MT $@ -MF $@.d -fsyntax-only $<
	$(call tidy,$(BPF_FLAGS))
	$(STAMP)

$(LINT)/%.formatted: % .clang-format
	clang-format --dry-run --Werror $<
	$(STAMP)

$(LINT)/%.flake8: % setup.cfg
	$(PYTHON) -m flake8 $<
	$(STAMP)

$(LINT)/%.mypy: % setup.cfg
	$(PYTHON) -m mypy --cache-dir $@.cache --no-error-summary $<
	$(STAMP)

$(LINT)/%.shellcheck: %
	shellcheck $<
	$(STAMP)

# Debian's eslint finds its modules by itself only under Debian's Node.js.
$(LINT)/page.checked: $(wildcard client/web/page/*.*s client/web/page/*.json client/web/page/.*.json)
	tsc -p client/web/page
	NODE_PATH=/usr/share/nodejs eslint --format unix client/web/page
	$(STAMP)
