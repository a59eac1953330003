/* Parquet and Arrow IPC. The module is instrumented, and Apache Arrow's own libraries are not. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_dataset(FUZZ_INPUT, "arrow");
    return 0;
}
