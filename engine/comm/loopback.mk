# It replaces bind(), so it must never be linked into traind itself. mpirun loads it, and has no sanitizer.
ENGINE_OBJECTS := $(filter-out $(call objects,engine/comm/loopback_module.c),$(ENGINE_OBJECTS))

MODULES += $(BUILD)/traind-loopback.so
$(BUILD)/traind: | $(BUILD)/traind-loopback.so

$(BUILD)/traind-loopback.so: engine/comm/loopback_module.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(CPPFLAGS) $(CFLAGS) $(if $(WERROR),-Werror) $(LDFLAGS) -shared -fPIC $< -o $@
