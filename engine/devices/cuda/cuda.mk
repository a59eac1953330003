# The CUDA module, which is built where there are nvcc and cuDNN. NVCC= leaves it out; CUDA_ARCHITECTURES=90 saves time.
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
CUDA_HOME ?= $(if $(NVCC),$(realpath $(dir $(realpath $(NVCC)))..))
# Code for one architecture runs on the later ones of its major version, and the PTX on all that are newer still.
CUDA_ARCHITECTURES ?= $(filter 75 80 90 100 120,$(patsubst sm_%,%,$(shell $(NVCC) --list-gpu-code)))

GPU_MODULE := build/traind-cuda.so
CUDNN_HEADERS := $(wildcard $(addsuffix /cudnn.h,$(CUDA_HOME)/include /usr/local/include /usr/include /usr/include/*))
ifneq ($(and $(NVCC),$(CUDNN_HEADERS),$(if $(SANITIZE),,plain)),)
MODULES += $(GPU_MODULE)
all: $(GPU_MODULE)
endif

GPU_MODULE_PARTS := context convolver multiplier inputs peers program sharing table kernels.32 kernels.64
GPU_WARNINGS := -Wall -Wextra -Wno-missing-field-initializers -Wno-unknown-pragmas -Wshadow $(if $(WERROR),-Werror)
NVCC_FLAGS = -std=c++17 -O2 $(filter -I%,$(INCLUDES)) -MMD -MP \
    $(addprefix -Xcompiler=,-fPIC -fvisibility=hidden -Wno-deprecated-declarations $(GPU_WARNINGS))
# The kernels use nothing newer than sm_75 has, so one PTX serves every architecture.
NVCC_KERNEL_FLAGS = --extended-lambda -lineinfo -Xfatbin=-compress-all $(if $(WERROR),-Werror=all-warnings) \
    -arch=compute_75 -code=compute_75 $(CUDA_ARCHITECTURES:%=-code=sm_%)

build/objects/engine/devices/cuda/module/%.o: engine/devices/cuda/module/%.cpp
	@mkdir -p $(@D)
	$(NVCC) $(NVCC_FLAGS) -c $< -o $@

build/objects/engine/devices/cuda/module/kernels.%.o: engine/devices/cuda/module/kernels.cu
	@mkdir -p $(@D)
	$(NVCC) $(NVCC_FLAGS) $(NVCC_KERNEL_FLAGS) -DREAL_BITS=$* -c $< -o $@

# The runtime is linked in. The libraries are looked for in LD_LIBRARY_PATH, then where they were, then in the system's.
$(GPU_MODULE): $(GPU_MODULE_PARTS:%=build/objects/engine/devices/cuda/module/%.o)
	$(NVCC) -shared $^ -L$(CUDA_HOME)/lib64 -lcublas -lcublasLt -lcusolver -lcudnn \
	    -Xlinker=--no-undefined,--exclude-libs,ALL,--enable-new-dtags,-rpath,$(CUDA_HOME)/lib64 -o $@
	@echo "Built $@"
