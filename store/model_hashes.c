#include "store/model_hashes.h"

#include "engine/base/json.h"
#include "engine/base/sha256.h"
#include "engine/base/text.h"
#include "store/internal.h"

static bool file_sha256(const char *path, char sha256[SHA256_TEXT_SIZE], Error *error) {
    FILE *file = fopen(path, "re");
    if (!file) return error_from_errno(error, "cannot read the model's file");
    Sha256 *hash = sha256_create();
    char piece[64 << 10];
    for (size_t length; (length = fread(piece, 1, sizeof piece, file)) > 0;)
        sha256_add(hash, piece, length);
    if (ferror(file)) error_from_errno(error, "cannot read the model's file");
    fclose(file);
    sha256_finish(hash, sha256);
    sha256_free(hash);
    return !error_is_set(error);
}

bool model_hash_record(json_t *description, const char *file, Error *error) {
    char sha256[SHA256_TEXT_SIZE];
    if (!json_flag_at(description, "can_predict") && file_sha256(file, sha256, error))
        json_object_set_new(description, "sha256", json_string(sha256));
    return !error_is_set(error);
}

json_t *model_hash_find(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    json_auto_t *row =
        sql_row(sql, "SELECT json_extract(description, '$.sha256') AS sha256 FROM models WHERE id = ?", id);
    return json_text_at(row, "sha256") ? json_incref(json_object_get(row, "sha256")) : NULL;
}

bool model_hash_compare(const char *recorded, const char *file, Error *error) {
    char found[SHA256_TEXT_SIZE];
    if (recorded && file_sha256(file, found, error) && !text_equals(found, recorded))
        error_set(error, ERROR_INVALID, "damaged", "it is not the file that was uploaded");
    return !error_is_set(error);
}

bool model_hash_verify(Store *store, const char *id, const char *file, Error *error) {
    json_auto_t *recorded = model_hash_find(store, id, error);
    return model_hash_compare(json_string_value(recorded), file, error);
}
