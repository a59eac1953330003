# The module is built where Open MPI's headers are. traind itself never links with MPI.
ENGINE_OBJECTS := $(filter-out $(call objects,engine/comm/mpi_module.c),$(ENGINE_OBJECTS))
MPI_INCLUDES := $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags ompi-c))
MPI_MODULE := $(if $(shell pkg-config --silence-errors --modversion ompi-c),$(BUILD)/traind-mpi.so)

MODULES += $(MPI_MODULE)
$(BUILD)/traind: | $(MPI_MODULE)

$(BUILD)/traind-mpi.so: engine/comm/mpi_module.c engine/comm/transport.h
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(MPI_INCLUDES) $(CPPFLAGS) $(CFLAGS) $(if $(WERROR),-Werror) $(LDFLAGS) -shared -fPIC $< \
	    $(shell pkg-config --libs ompi-c) -o $@

build/tidy/engine/comm/mpi_module.ok: TIDY_FLAGS := $(MPI_INCLUDES)
