# Tests, fuzzing and benchmarks. ONLY=WORD picks the files or cases whose names contain WORD.

# Debian's modules belong to Debian's Python, which need not be the first on the PATH.
PYTHON ?= /usr/bin/python3
FUZZ_SECONDS ?= 10
FUZZ_SEED ?= 0
FUZZ_RUNS ?= -1
SOAK_MINUTES ?= 20

# Uses every CPU, unless the caller chose a number of jobs.
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

picked = $(foreach file,$(wildcard $(1)),$(if $(findstring $(ONLY),$(file))$(if $(ONLY),,all),$(file)))
UNIT_TESTS := $(basename $(call picked,tests/unit/*_test.c))
SYSTEM_TESTS := $(call picked,tests/system/test_*.py)
FUZZERS := $(basename $(call picked,tests/fuzz/*.c))

.PHONY: test test-unit test-vm test-programs sanitized fuzz fuzzers bench soak

test test-unit:
	@$(MAKE) -s $(PARALLEL) test-programs $(if $(filter test,$@),all man)
	@$(MAKE) -s $(PARALLEL) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)' test-programs \
		$(if $(filter test,$@),all)
	@PROFILERD_BUILD=$(BUILD) $(PYTHON) tests/run.py $(UNIT_TESTS:%=$(BUILD)/%) \
		$(UNIT_TESTS:%=$(BUILD)/sanitized/%) $(if $(filter test,$@),$(SYSTEM_TESTS))

test-programs: $(UNIT_TESTS:%=$(BUILD)/%) $(BUILD)/tests/unit/simulator $(BUILD)/tests/unit/fake_mac
	@:

$(BUILD)/tests/unit/fake_mac: $(BUILD)/objects/daemon/main.o

test-vm:
	@PROFILERD_BUILD=$(BUILD) PYTHONPATH=tests $(PYTHON) -m vm $(or $(ONLY),'') $(VM_TESTS)

sanitized:
	@$(MAKE) -s $(PARALLEL) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)' all

fuzz:
	@$(MAKE) -s $(PARALLEL) BUILD=$(BUILD)/fuzz CC=$(CLANG) \
		CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link -Wno-missing-prototypes' fuzzers

fuzzers: $(FUZZERS:tests/fuzz/%=fuzz-%)
	@:

$(BUILD)/tests/fuzz/%: $(BUILD)/objects/tests/fuzz/%.o $(BUILD)/everything.a
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $^ $(DAEMON_LIBS) $(CLIENT_LIBS) -o $@

# The corpus grows from run to run. tests/fuzz/NAME.seeds/ and NAME.dict are used if they exist.
fuzz-%: $(BUILD)/tests/fuzz/%
	@mkdir -p $<.corpus
	@$< -max_total_time=$(FUZZ_SECONDS) -runs=$(FUZZ_RUNS) -seed=$(FUZZ_SEED) \
		-timeout=20 -artifact_prefix=$<. \
		$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		$<.corpus $(wildcard tests/fuzz/$*.seeds) >$<.log 2>&1 || { tail -n 60 $<.log; exit 1; }
	@echo "fuzz $*: $$(grep ^Done $<.log)"

bench:
	@$(MAKE) -s $(PARALLEL) all $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/*.c))
	@PROFILERD_BUILD=$(BUILD) PYTHONPATH=tests $(PYTHON) -m bench $(BENCH_FLAGS) $(ONLY)

soak:
	@$(MAKE) -s $(PARALLEL) all
	@PROFILERD_BUILD=$(BUILD) $(PYTHON) tests/soak.py $(SOAK_MINUTES)
