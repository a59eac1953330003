/* The rows of a prediction, read by a schema that is as untrusted as the uploaded model that holds it.
 * The input is the schema, a line break, and the request's body. */
#include "tests/fuzz/fuzz.h"

#include "engine/data/columnar.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    const uint8_t *body = memchr(bytes, '\n', length);
    PredictionInput input;
    if (!body ||
        !prediction_input_parse((const char *)body, length - (size_t)(body - bytes), FUZZED_BYTES, &input,
                                &(Error){0}) ||
        input.kind != INPUT_ROWS)
        return 0;
    json_auto_t *schema = json_loadb((const char *)bytes, (size_t)(body - bytes), 0, NULL);
    Error error = {0};
    Import *import = import_begin(NULL, schema, NULL, 0, &error);
    import->store.limit = FUZZED_BYTES;
    if (!json_request_rows_read(import, (Span){input.rows, (int64_t)input.rows_length}) || !import_finish(import)) {
        import_free(import);
        return 0;
    }
    Dataset *dataset = columnar_from_import(import);
    if (dataset->rows != input.row_count) abort();
    fuzz_check_dataset(dataset);
    dataset_close(dataset);
    return 0;
}
