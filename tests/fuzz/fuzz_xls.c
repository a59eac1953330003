/* Workbooks of Excel 5 to 2003. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    /* The seed is a file without the zeros at its end, since it would be too long for the fuzzer with them. */
    enum { SEED_BYTES = 3 * 512 + 4096 };
    char padded[SEED_BYTES] = {0};
    memcpy(padded, bytes, length < SEED_BYTES ? length : SEED_BYTES);
    fuzz_dataset((Span){padded, SEED_BYTES}, "xls");
    fuzz_dataset(FUZZ_INPUT, "xls");
    return 0;
}

/* libgsf loses a few bytes for each damaged entry of a directory. */
const char *__lsan_default_suppressions(void) { /* NOLINT(bugprone-reserved-identifier) */
    return "leak:libglib-2.0";
}
