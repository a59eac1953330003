/* What the fuzz targets share. */
#pragma once

#include "engine/data/formats/formats.h"

#include <stddef.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* Far below the real limits, so that an input that unfolds to a large one stays quick. */
enum { FUZZED_BYTES = 1 << 20 };

#define FUZZ_INPUT ((Span){(const char *)bytes, (int64_t)length})

/* Reads the content as an upload and then, if that worked, by its own schema. It aborts unless each gives either an
 * error that blames the file, or a dataset that keeps the promises of dataset.h. `format` may be NULL. */
void fuzz_dataset(Span content, const char *format);
/* Aborts unless the dataset keeps those promises. */
void fuzz_check_dataset(const Dataset *dataset);
