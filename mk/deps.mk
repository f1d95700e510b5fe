# `make deps` installs what the build needs; `make deps test` also what the tests need, and so on.
.PHONY: deps
deps:
	tools/install-deps $(filter test test-vm macos lint fuzz bench deb,$(MAKECMDGOALS:soak=test))
	$(if $(filter test,$(MAKECMDGOALS)),tools/install-readers)

ifneq ($(filter deps,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif
