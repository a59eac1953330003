/* Delimited text in any encoding, and the detection of formats. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_dataset(FUZZ_INPUT, NULL);
    return 0;
}
