#include "service/document.h"

#include "engine/base/files.h"
#include "engine/base/json.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

json_t *document_read(const char *path, Error *error) {
    Mapping file;
    if (!mapping_open(&file, path, error)) return NULL;
    json_t *value = json_parse_unbounded(file.bytes, (size_t)file.length, error);
    mapping_close(&file);
    return value;
}

bool document_write(const char *path, const json_t *value, Error *error) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0) return error_from_errno(error, "cannot create a file");
    char *text = json_to_text(value);
    file_write_all(descriptor, text, strlen(text), error);
    free(text);
    if (close(descriptor) != 0) error_from_errno(error, "cannot write a file");
    return !error_is_set(error);
}
