# The two commands for a fresh machine. Each installs what is missing and then starts make again, which only then can
# find the libraries.
PYTHON ?= python3

.PHONY: demo test test-http test-races test-long test-conformance coverage
demo:
	@docker/install.sh build demo
	@echo "Building traind, which takes about a minute the first time"
	@$(MAKE) all
	@TRAIND=$(BUILD)/traind DEMO_EXIT=$(DEMO_EXIT) docs/examples/demo.sh

# Other .mk files add their targets to EXTRA_TESTS.
test:
	@docker/install.sh build test
	@$(MAKE) test-unit
	@$(MAKE) test-http
	@$(MAKE) test-unit SANITIZE=address
	@$(MAKE) test-http SANITIZE=address
	@$(MAKE) run-test_team test-races SANITIZE=thread
	@$(MAKE) $(EXTRA_TESTS)
	@echo "All tests passed."

# It is loaded into a server to make its writes fail, and is never built with a sanitizer.
build/tests/faults.so: tests/http/faults.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) -O1 -shared -fPIC $< -ldl -o $@

RUN_HTTP_TESTS = TRAIND=$(BUILD)/traind SANITIZE=$(SANITIZE) $(PYTHON) tests/http/run.py

# TESTS picks some: make test-http TESTS='test_jobs test_guards.Token'
test-http: $(BUILD)/traind build/tests/faults.so
	@$(RUN_HTTP_TESTS) $(TESTS)

test-races: $(BUILD)/traind
	@TSAN_OPTIONS=suppressions=$(CURDIR)/tests/http/races.supp $(RUN_HTTP_TESTS) test_races \
	    test_blends.Blends.test_fits_side_by_side_give_the_same_model_and_history

test-long: $(BUILD)/traind build/tests/faults.so
	@KILLS=$(or $(KILLS),1000) $(RUN_HTTP_TESTS) test_durability.RandomKills

# Atomic counters would slow the kernels tenfold. Without them, lanes garble some counts, which gcovr warns of.
build/coverage/objects/engine/devices/cpu/kernels/%: SANITIZER_coverage += -fprofile-update=single

# A process that is killed counts nothing.
coverage:
	@docker/install.sh build test coverage
	@find build/coverage -name '*.gcda' -delete 2>/dev/null || true
	@$(MAKE) --keep-going test-unit test-http test-interop run-standin SANITIZE=coverage || \
	    echo "Some tests failed; the rest still count."
	@gcovr --exclude 'tests/|build/' --gcov-ignore-parse-errors --print-summary --output build/coverage/missed.txt \
	    build/coverage 2>build/coverage/gcovr.log
	@echo "build/coverage/missed.txt lists the lines that no test reached."

build/conformance/bin/schemathesis:
	@docker/install.sh conformance
	$(PYTHON) -m venv build/conformance
	build/conformance/bin/pip install --quiet schemathesis==4.32.5 openapi-python-client==0.29.1

# PYTHON_WITH_TOOLS names a virtual environment's Python that has those two already.
test-conformance: $(BUILD)/traind $(if $(PYTHON_WITH_TOOLS),,build/conformance/bin/schemathesis)
	@TRAIND=$(BUILD)/traind $(or $(PYTHON_WITH_TOOLS),build/conformance/bin/python) tests/http/run.py conformance

# These fuzz targets reach far into the engine. What judges a spec or a model file is instrumented, and the rest,
# with the kernels, comes from the plain build.
JUDGING_SOURCES := $(call sources,$(addprefix engine/,spec prepare auto families model pretrained job graph/graph.c))
build/fuzz/libfuzzed.a: $(JUDGING_SOURCES:%.c=build/fuzz/objects/%.o)
build/fuzz/spec build/fuzz/horizontal build/fuzz/safetensors build/fuzz/folder: build/libengine.a
