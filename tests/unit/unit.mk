# Each test_*.c here is one cmocka program; the other files are what they share.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(call sources,tests/unit))

.SECONDARY: $(UNIT_TESTS) $(call objects,$(wildcard tests/unit/test_*.c))

$(BUILD)/libsupport.a: $(call objects,$(UNIT_SUPPORT))

$(BUILD)/tests/%: $(BUILD)/objects/tests/unit/%.o $(BUILD)/libsupport.a $(BUILD)/libserver.a $(BUILD)/libengine.a
	@mkdir -p $(@D)
	$(LINK) $^ $(LDLIBS) -lcmocka -o $@

$(BUILD)/tests/test_step_allocation: private LDFLAGS += $(foreach name,malloc calloc realloc reallocarray mmap,-Wl,--wrap=$(name))

# `make run-test_json` builds and runs one. Its output is shown when it fails.
run-test_%: $(BUILD)/tests/test_%
	@if $< >$<.log 2>&1; then echo "ok   $< ($$(grep -c ' OK ]' $<.log) tests)"; else cat $<.log; exit 1; fi

.PHONY: test-unit
test-unit: $(patsubst $(BUILD)/tests/%,run-%,$(UNIT_TESTS))
