# Each *.py here is one benchmark; shared/ is what they have in common. BENCH='training logistic' picks some.
# gpu needs a GPU, and so runs only when it is named.
BENCH ?= $(filter-out gpu,$(sort $(patsubst tests/bench/%.py,%,$(wildcard tests/bench/*.py))))
# BENCH_PYTHON may name an interpreter that already has the peers.
BENCH_PYTHON ?= build/peers/bin/python

build/peers/bin/python: tests/bench/requirements.txt
	$(PYTHON) -m venv build/peers
	build/peers/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch --no-dereference $@

build/fma_peak: tests/bench/fma_peak.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) -O2 -march=native -ffp-contract=fast $< -o $@

build/bench_paillier: $(call objects,tests/bench/paillier.c) $(BUILD)/libengine.a
	$(LINK) $^ $(LDLIBS) -o $@

.PHONY: bench run-benchmarks
bench:
	@docker/install.sh build bench
	@$(MAKE) run-benchmarks

# One at a time, and all of them even if one misses its goal.
run-benchmarks: all build/fma_peak build/bench_paillier $(filter build/%,$(BENCH_PYTHON))
	@status=0; for name in $(BENCH); do \
	    echo "== $$name"; TRAIND=$(BUILD)/traind $(BENCH_PYTHON) -B tests/bench/$$name.py || status=1; \
	done; exit $$status
