# The trees' inner loops are compiled for each instruction set, as the CPU's kernels are. No product is fused with a sum,
# so that all the sets give the same bits.
TREE_KERNEL_SOURCES := $(sort $(wildcard engine/families/trees/kernels/*.c))
ENGINE_OBJECTS := $(filter-out $(call objects,$(TREE_KERNEL_SOURCES)),$(ENGINE_OBJECTS))

define tree_kernel_variant
ENGINE_OBJECTS += $(patsubst %.c,$(BUILD)/objects/%.$1.o,$(TREE_KERNEL_SOURCES))
$(BUILD)/objects/%.$1.o: %.c
	@mkdir -p $$(@D)
	$$(COMPILE) $(KERNEL_FLAGS) -ffp-contract=off $(KERNEL_FLAGS_$1) -DKERNEL_SET=$1 -c $$< -o $$@
endef
$(foreach set,$(KERNEL_SETS),$(eval $(call tree_kernel_variant,$(set))))
