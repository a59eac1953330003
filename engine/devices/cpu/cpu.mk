# The kernels are written once, and compiled for each instruction set and each floating type.
KERNEL_SETS := portable $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),avx2 avx512)
KERNEL_SOURCES := $(sort $(wildcard engine/devices/cpu/kernels/*.c))
KERNEL_FLAGS_avx2 := -mavx2 -mfma -mprfchw
KERNEL_FLAGS_avx512 := -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mprfchw -mprefer-vector-width=512
# These let comparisons and square roots vectorise. None of them reorders a sum.
KERNEL_FLAGS := -fno-math-errno -fno-trapping-math -ffp-contract=fast $(if $(SANITIZE),,-O3)
# Line numbers are enough: following each variable through unrolled loops takes a quarter of the compiler's time.
KERNEL_FLAGS += $(if $(filter -g,$(CFLAGS)),-g1)

define kernel_variant
ENGINE_OBJECTS += $(patsubst %.c,$(BUILD)/objects/%.$1_$2.o,$(KERNEL_SOURCES))
$(BUILD)/objects/%.$1_$2.o: %.c
	@mkdir -p $$(@D)
	$$(COMPILE) $(KERNEL_FLAGS) $(KERNEL_FLAGS_$1) -DKERNEL_SET=$1 -DREAL_BITS=$2 -c $$< -o $$@
endef
$(foreach set,$(KERNEL_SETS),$(foreach bits,32 64,$(eval $(call kernel_variant,$(set),$(bits)))))
