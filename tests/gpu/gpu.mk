# The GPU's tests. The same programs run on the stand-in (make test-standin) and on a real GPU (make bundle): each
# loads the module that lies beside it.
GPU_TESTS := $(patsubst tests/gpu/%.c,%,$(wildcard tests/gpu/test_*.c))
GPU_TEST_LIBRARIES := $(call objects,tests/gpu/jobs.c) $(BUILD)/libsupport.a $(BUILD)/libengine.a

.SECONDARY: $(GPU_TESTS:%=$(BUILD)/objects/tests/gpu/%.o) $(GPU_TESTS:%=$(BUILD)/standin/%)

$(BUILD)/standin/test_%: $(BUILD)/objects/tests/gpu/test_%.o $(GPU_TEST_LIBRARIES)
	@mkdir -p $(@D)
	$(LINK) $^ $(LDLIBS) -lcmocka -o $@

STANDIN_COMPILE = $(CXX) -std=c++17 -fPIC -fvisibility=hidden -Itests/gpu/standin/include $(INCLUDES) $(GPU_WARNINGS) \
    -O1 -g1 -MMD -MP

$(BUILD)/objects/standin/%.o: engine/devices/cuda/module/%.cpp
	@mkdir -p $(@D)
	$(STANDIN_COMPILE) $(SANITIZER_$(SANITIZE)) -c $< -o $@

$(BUILD)/objects/standin/kernels.%.o: engine/devices/cuda/module/kernels.cu
	@mkdir -p $(@D)
	$(STANDIN_COMPILE) $(SANITIZER_$(SANITIZE)) -DREAL_BITS=$* -x c++ -c $< -o $@

# The stand-in itself switches stacks, which a sanitizer must not see, and checks its own operands.
$(BUILD)/objects/standin/%.o: tests/gpu/standin/%.cpp
	@mkdir -p $(@D)
	$(STANDIN_COMPILE) -c $< -o $@

STANDIN_PARTS := $(GPU_MODULE_PARTS) $(basename $(notdir $(wildcard tests/gpu/standin/*.cpp)))
# It stands for the driver and for NCCL too.
$(BUILD)/standin/traind-cuda.so: $(STANDIN_PARTS:%=$(BUILD)/objects/standin/%.o)
	@mkdir -p $(@D)
	$(CXX) -shared $(SANITIZER_$(SANITIZE)) $^ -o $@
	ln -sf $(@F) $(@D)/libcuda.so.1
	ln -sf $(@F) $(@D)/libnccl.so.2

$(BUILD)/standin/traind: $(BUILD)/traind
	@mkdir -p $(@D)
	cp $< $(MPI_MODULE) $(BUILD)/traind-loopback.so $(@D)

# A spec with ranks needs the MPI module to be there.
run-standin-ranks: $(BUILD)/standin/traind

ON_STANDIN = LD_LIBRARY_PATH=$(abspath $(BUILD)/standin)

run-standin-%: $(BUILD)/standin/test_% $(BUILD)/standin/traind-cuda.so
	@if $(ON_STANDIN) $< >$<.log 2>&1; then echo "ok   $< ($$(grep -c ' OK ]' $<.log) tests)"; else cat $<.log; exit 1; fi

.PHONY: test-standin test-standin-service run-standin
test-standin-service: $(BUILD)/standin/traind $(BUILD)/standin/traind-cuda.so
	@$(ON_STANDIN) TRAIND=$< SANITIZE=$(SANITIZE) $(PYTHON) tests/http/run.py standin_gpus gpu_service

run-standin: $(GPU_TESTS:test_%=run-standin-%) test-standin-service

EXTRA_TESTS += test-standin
test-standin:
	@$(MAKE) run-standin SANITIZE=address

# The module needs nvcc, and the programs must be plain ones.
.PHONY: bundle
bundle: build/traind-gpu.tar.gz

STANDIN_ONLY_TESTS := test_counts test_mishaps
build/traind-gpu.tar.gz: $(GPU_MODULE) $(MPI_MODULE) build/traind-loopback.so build/traind \
    $(addprefix build/standin/,$(filter-out $(STANDIN_ONLY_TESTS),$(GPU_TESTS))) \
    $(wildcard tests/gpu/bundle/* tests/bench/gpu.py tests/bench/shared/*.py tests/http/*.py)
	tests/gpu/bundle/pack.sh $@ $(filter build/%,$^)
