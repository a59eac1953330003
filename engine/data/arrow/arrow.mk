# The Arrow module, which reads Parquet and Arrow IPC. It is built where docker/fetch_arrow.sh has put Apache Arrow.
ARROW_HOME := build/arrow/wheel/pyarrow
ARROW_LIBRARIES := $(wildcard $(ARROW_HOME)/libarrow.so.* $(ARROW_HOME)/libparquet.so.*)
ARROW_LICENCES := $(wildcard $(ARROW_HOME)-*.dist-info/licenses/*.txt)
ARROW_MODULE := $(if $(ARROW_LIBRARIES),$(BUILD)/traind-arrow.so)
ARROW_SOURCES := $(wildcard engine/data/arrow/*.cpp)
ARROW_LANGUAGE := -std=c++20 -pthread -fPIC -fvisibility=hidden $(INCLUDES) -isystem $(ARROW_HOME)/include \
    $(filter-out %-prototypes,$(WARNINGS))

MODULES += $(ARROW_MODULE) $(ARROW_LIBRARIES)
$(BUILD)/traind: | $(ARROW_MODULE)

# Arrow's headers are slow to compile, so the builds with sanitizers share these objects. The fuzzer has its own.
ARROW_OBJECTS := $(ARROW_SOURCES:%.cpp=build/objects/%.o)
$(ARROW_OBJECTS): build/objects/%.o: %.cpp $(ARROW_LIBRARIES) $(wildcard engine/data/arrow/*.h)
	@mkdir -p $(@D)
	$(CXX) $(ARROW_LANGUAGE) $(CPPFLAGS) $(CFLAGS) -g1 -ftree-vectorize -fvect-cost-model=dynamic \
	    $(if $(WERROR),-Werror) -MMD -MP -c $< -o $@

# Arrow's libraries lie beside the module, in a build as in an installation.
link_arrow_module = ln -sfr $(ARROW_LIBRARIES) $(@D) && \
    $1 -shared -pthread $^ $(ARROW_LIBRARIES) -Wl,--enable-new-dtags,-rpath,'$$ORIGIN' -o $@

$(BUILD)/traind-arrow.so: $(ARROW_OBJECTS)
	@mkdir -p $(@D)
	$(call link_arrow_module,$(CXX) $(LDFLAGS) -z defs)
