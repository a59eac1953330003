# Debian has no ruff, so it comes from PyPI, into build/.
RUFF := build/lint/bin/ruff
LINTED_C = $(sort $(shell find api engine service store tests -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh'))
LINTED_SHELL = $(shell grep -rlE '^.!/(usr/)?bin/(env )?(ba)?sh' .ci docker docs tests) docker/package/completion.bash

.PHONY: lint lint-format lint-tidy lint-includes lint-shell lint-python format
lint:
	@docker/install.sh build test lint
	@$(MAKE) lint-format lint-includes lint-shell lint-python lint-web
	@$(MAKE) all WERROR=1
	@$(MAKE) lint-tidy
	@echo "Lint found nothing."

lint-format:
	@clang-format --dry-run --Werror $(LINTED_C)

lint-includes:
	@.ci/check-includes

lint-shell:
	@shellcheck $(LINTED_SHELL)

lint-python: $(RUFF)
	@$(RUFF) check --quiet .
	@$(RUFF) format --quiet --check .

format: $(RUFF)
	@clang-format -i $(LINTED_C)
	@$(RUFF) check --quiet --fix --select I .
	@$(RUFF) format --quiet .

$(RUFF):
	@$(PYTHON) -m venv build/lint
	@build/lint/bin/pip install --quiet --disable-pip-version-check 'ruff==0.17.8'

# A stamp for each file, so that only what changed is analysed again. The kernels are analysed in one of their variants.
lint-tidy: $(patsubst %.c,build/tidy/%.ok,$(filter %.c,$(LINTED_C)))

build/tidy/engine/devices/cpu/kernels/%.ok: TIDY_FLAGS := -DKERNEL_SET=portable -DREAL_BITS=32
build/tidy/%.ok: %.c .clang-tidy $(filter %.h,$(LINTED_C))
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(LANGUAGE) $(TIDY_FLAGS) $(ANALYZER_BUDGET) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

# The analyzer's default spends minutes in a few long functions, on paths that have never shown anything.
ANALYZER_BUDGET := -Xclang -analyzer-config -Xclang max-nodes=20000
