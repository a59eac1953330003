/* Pictures of every format. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_dataset(FUZZ_INPUT, "images");
    return 0;
}
