/* gzip, zip and tar, and what is in them. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_dataset(FUZZ_INPUT, "npz");
    return 0;
}
