# make          builds build/traind, and its CUDA module where there is an nvcc
# make demo     installs what is missing, trains on Fashion-MNIST and serves the page
# make install  and make deb: see docker/package.mk
# make test     installs what is missing and runs every test, plain and under sanitizers
# make lint     formatting, static analysis and the include rule (make format mends the first)
# make bench    paired benchmarks against PyTorch, JAX and others; BENCH=name picks some
# make bundle   packs what checks a GPU on another machine; see docs/gpu.md
#
# SANITIZE=address or SANITIZE=thread builds into build/address or build/thread instead. VERBOSE=1 shows the commands.

BUILD := build$(SANITIZE:%=/%)
JOBS := $(shell nproc)
MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(VERBOSE),,--silent) $(if $(filter 0,$(MAKELEVEL)),--jobs=$(JOBS))

LIBRARIES := jansson zlib libdeflate
LIBRARIES += libarchive expat libpng libjpeg libexif icu-uc icu-i18n
LIBRARIES += libwebp libwebpdemux sentencepiece
LIBRARIES += libprotobuf-c libsodium gmp
LIBRARIES += libmicrohttpd sqlite3 gnutls nettle

CFLAGS ?= -O2 -g
# Rows of tables leave their last members zero on purpose.
WARNINGS := -Wall -Wextra -Wno-missing-field-initializers -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla
SANITIZER_address := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1
SANITIZER_coverage := --coverage -fprofile-update=atomic -O1 -g1
SANITIZER_thread := -fsanitize=thread -O1 -g1
# These are loaded at run time, so only their headers are needed here.
LOADED_LIBRARIES := openblas libheif libtiff-4 libgsf-1
INCLUDES := -I. -I$(BUILD)/generated $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(LIBRARIES) $(LOADED_LIBRARIES)))
LANGUAGE := -std=c11 -D_GNU_SOURCE -pthread -fopenmp-simd $(INCLUDES) $(WARNINGS)
COMPILE = $(CC) $(LANGUAGE) $(CPPFLAGS) $(CFLAGS) $(EXTRA_CFLAGS) $(SANITIZER_$(SANITIZE)) $(if $(WERROR),-Werror) -MMD -MP
LINK = $(CC) -pthread $(LDFLAGS) $(SANITIZER_$(SANITIZE)) -Wl,--as-needed
LDLIBS = $(shell pkg-config --libs $(LIBRARIES)) -lcctz -lm -ldl

sources = $(sort $(shell find $(wildcard $1) /dev/null -name '*.c' -not -path 'engine/devices/cpu/kernels/*'))
objects = $(patsubst %.c,$(BUILD)/objects/%.o,$1)

ENGINE_OBJECTS := $(call objects,$(call sources,engine))
SERVER_OBJECTS := $(call objects,$(filter-out service/main.c,$(call sources,store api service)))

.PHONY: all clean
.DELETE_ON_ERROR:
all: $(BUILD)/traind

# A folder that needs rules of its own keeps them beside its sources.
include $(wildcard api/*.mk engine/*/*.mk engine/*/*/*.mk)

$(BUILD)/objects/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/libengine.a: $(ENGINE_OBJECTS)
$(BUILD)/libserver.a: $(SERVER_OBJECTS)
$(BUILD)/%.a:
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/traind: $(call objects,service/main.c) $(BUILD)/libserver.a $(BUILD)/libengine.a
	$(LINK) $^ $(LDLIBS) -o $@
	@echo "Built $@"

clean:
	rm -rf build

include docker/package.mk $(wildcard tests/*.mk tests/*/*.mk)
-include $(shell find $(wildcard $(BUILD)/objects) /dev/null -name '*.d')
