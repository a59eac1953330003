# The assembler reads this file, so the compiler's own list of dependencies lacks it.
$(BUILD)/objects/api/openapi.o: api/schemas.json
