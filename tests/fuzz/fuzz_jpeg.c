/* Baseline JPEGs. The quick Huffman decoder takes only large files, so zeros are added after the input's end. */
#include "tests/fuzz/fuzz.h"

#include "engine/base/memory.h"

enum { ADDED_BYTES = 8 << 10 };

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    SCOPED char *file = memcpy(memory_alloc(length + ADDED_BYTES, 1), bytes, length);
    fuzz_dataset((Span){file, (int64_t)length + ADDED_BYTES}, "images");
    return 0;
}
