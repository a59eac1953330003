# make test-fuzz   two thousand inputs for each target, from a fixed seed
# make fuzz        each target for FUZZ_SECONDS; FUZZ='json npy' picks some. What it finds stays in build/fuzz/corpus.
#
# A target is one file here, fuzz_NAME.c, with its seeds (if any) in seeds/NAME/. It is linked with engine/base,
# engine/data, and whatever it names on a line of its own: /* Needs: api/multipart.c */
# An input that fails is saved as build/fuzz/NAME-crash-...; `build/fuzz/NAME FILE` runs it again.
FUZZ_CC ?= clang
FUZZ_SECONDS ?= 300
FUZZ_FILES := $(wildcard tests/fuzz/fuzz_*.c)
FUZZ ?= $(FUZZ_FILES:tests/fuzz/fuzz_%.c=%)
FUZZ_NEEDS := $(wildcard $(shell sed -n 's|^/\* Needs: \(.*\) \*/$$|\1|p' $(FUZZ_FILES)))
FUZZ_SHARED := $(sort $(filter-out $(FUZZ_FILES),$(call sources,engine/base engine/data tests/fuzz)) $(FUZZ_NEEDS))
FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all

EXTRA_TESTS += test-fuzz

build/fuzz/objects/%.o: %.c
	@mkdir -p $(@D)
	$(FUZZ_CC) $(LANGUAGE) -w $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

# The check of function types needs the sanitizer's C++ runtime, which a C link leaves out.
build/fuzz/objects/%.o: %.cpp
	@mkdir -p $(@D)
	$(FUZZ_CC) $(WRAPPER_LANGUAGE) -w $(FUZZ_FLAGS) $(WRAPPER_SANITIZER) -fno-sanitize=function \
	    -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

build/fuzz/libfuzzed.a: $(FUZZ_SHARED:%.c=build/fuzz/objects/%.o) $(WRAPPER_SOURCES:%.cpp=build/fuzz/objects/%.o)
	@rm -f $@
	$(AR) rcs $@ $^

$(FUZZ:%=build/fuzz/%): build/fuzz/%: build/fuzz/objects/tests/fuzz/fuzz_%.o build/fuzz/libfuzzed.a
	$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer -pthread -Wl,--as-needed $^ $(LDLIBS) -o $@

build/fuzz/objects/engine/data/arrow/%.o: engine/data/arrow/%.cpp $(wildcard engine/data/arrow/*.h)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(ARROW_LANGUAGE) -w $(FUZZ_FLAGS) -fno-sanitize=function,vptr -fsanitize=fuzzer-no-link -c $< -o $@

build/fuzz/traind-arrow.so: $(ARROW_SOURCES:%.cpp=build/fuzz/objects/%.o)
	$(call link_arrow_module,$(CXX))

build/fuzz/vertical: build/libengine.a
build/fuzz/arrow: | build/fuzz/traind-arrow.so

# $1 is the folder that gets new inputs, and $2 says when to stop.
run_fuzzer = mkdir -p $1 && \
	if $< $2 -max_len=4096 -timeout=30 -artifact_prefix=$<- $1 $(wildcard tests/fuzz/seeds/$*) >$<.log 2>&1; \
	then echo "ok   $< ($$(tail -n 1 $<.log))"; else tail -n 60 $<.log; exit 1; fi

test-fuzz-%: build/fuzz/%
	@rm -rf build/fuzz/short/$* && $(call run_fuzzer,build/fuzz/short/$*,-seed=1 -runs=2000)

fuzz-%: build/fuzz/%
	@$(call run_fuzzer,build/fuzz/corpus/$*,-max_total_time=$(FUZZ_SECONDS))

.PHONY: fuzz test-fuzz
test-fuzz: $(FUZZ:%=test-fuzz-%)
fuzz: $(FUZZ:%=fuzz-%)

-include $(shell find $(wildcard build/fuzz/objects) /dev/null -name '*.d')
