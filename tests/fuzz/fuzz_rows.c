/* The rows of a prediction, read by a schema that is as untrusted as the uploaded model that holds it.
 * The input is [schema, rows]. */
#include "tests/fuzz/fuzz.h"

#include "engine/data/columnar.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    json_auto_t *input = json_loadb((const char *)bytes, length, 0, NULL);
    Import *import = import_begin(NULL, json_array_get(input, 0), NULL, 0, &(Error){0});
    import->store.limit = FUZZED_BYTES;
    if (!json_rows_read(import, json_array_get(input, 1)) || !import_finish(import)) {
        import_free(import);
        return 0;
    }
    Dataset *dataset = columnar_from_import(import);
    fuzz_check_dataset(dataset);
    dataset_close(dataset);
    return 0;
}
