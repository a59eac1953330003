# The C for ONNX's messages is generated from the system's onnx.proto. Only encode.c sees it.
ONNX_PROTO ?= /usr/include/onnx/onnx.proto
ONNX_MESSAGES := $(BUILD)/generated/onnx.pb-c

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: $(dir $(ONNX_PROTO))%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

ENGINE_OBJECTS += $(call objects,$(ONNX_MESSAGES).c)

$(BUILD)/objects/engine/onnx/encode.o build/tidy/engine/onnx/encode.ok: $(ONNX_MESSAGES).h
