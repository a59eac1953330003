# The few .cpp files in base/ and data/ each put a C++ library behind a C header.
WRAPPER_SOURCES := $(wildcard engine/base/*.cpp engine/data/*.cpp)
WRAPPER_LANGUAGE := -std=c++17 -fno-exceptions -fno-rtti $(INCLUDES) $(filter-out %-prototypes,$(WARNINGS))
# RapidJSON compares an offset from a null pointer before its first allocation.
WRAPPER_SANITIZER := -fno-sanitize=pointer-overflow

WRAPPER_OBJECTS := $(WRAPPER_SOURCES:%.cpp=$(BUILD)/objects/%.o)
ENGINE_OBJECTS += $(WRAPPER_OBJECTS)
LDLIBS += -lstdc++

$(WRAPPER_OBJECTS): $(BUILD)/objects/%.o: %.cpp
	@mkdir -p $(@D)
	$(CXX) $(WRAPPER_LANGUAGE) $(CPPFLAGS) $(CFLAGS) $(SANITIZER_$(SANITIZE)) $(WRAPPER_SANITIZER) \
	    $(if $(WERROR),-Werror) -MMD -MP -c $< -o $@

# That library throws at some damaged models.
%/engine/data/sentencepiece.o: WRAPPER_LANGUAGE += -fexceptions
