#include "engine/job/provenance.h"

#include "engine/base/memory.h"
#include "engine/job/checkpoint.h"

enum { PROVENANCE_FORMAT = 1 };

static const char KEY[] = "traind_provenance", FINGERPRINTS[] = "fingerprints";

Path provenance_path(const char *model_file) {
    return path_format("%s.provenance", model_file);
}

TrackRecord track_record_of(const json_t *result) {
    return (TrackRecord){metrics_from_json(json_object_get(result, "validation")),
                         metrics_from_json(json_object_get(result, "standard_error")),
                         metrics_from_json(json_object_get(result, "baseline")),
                         json_integer_at(result, "validation_rows"), json_object_get(result, "importance")};
}

void result_withhold_scores(json_t *result) {
    json_object_update_existing_new(
        result, json_pack("{s:n, s:n, s:n, s:i}", "validation", "standard_error", "baseline", "validation_rows", 0));
    json_object_del(result, "uncorrected");
    json_t *fold;
    size_t index;
    json_array_foreach (json_object_get(result, "folds"), index, fold)
        json_object_set_new(fold, "validation", json_pack("{s:n}", "loss"));
}

static Names names_from_json(const json_t *list, Arena *arena) {
    Names names = {0};
    for (size_t i = 0; json_is_string(json_array_get(list, i)); i++)
        names_add(&names, arena, json_string_value(json_array_get(list, i)));
    return names;
}

/* A lone member's fits have their own files. A blend's are written only for publish.if_better, which reads them. */
static json_t *list_scored_models(const Ensemble *scored, Error *error) {
    const PublishSpec *publish = ensemble_choice(scored)->spec.publish;
    json_t *paths = json_array();
    for (int fold = 0; fold < scored->fold_count; fold++) {
        int number = scored->members[0]->fit_numbers[fold];
        Path path =
            number ? path_format("%s/" JOB_MODEL_FILE, fit_folder(".", number).text) : path_format(JOB_MODEL_FILE);
        if (scored->member_count > 1) path = path_format("fold_%d.safetensors", fold + 1);
        if (scored->member_count > 1 && publish && publish->if_better.is_set)
            ensemble_save(scored, fold, 1, path_format("%s/%s", scored->folder, path.text).text, NULL, error);
        json_array_append_new(paths, json_string(path.text));
    }
    return paths;
}

/* A warm start has also seen what its origin has. */
static const SeenRows *collect_rows(const Choice *choice, bool is_refitted, Arena *arena, Error *error) {
    const Prepared *prepared = choice->prepared;
    bool has_all = is_refitted || prepared->fold_count || prepared->is_unscored;
    RowSet rows = has_all ? prepared->first.examples->rows : prepared->first.training;
    if (choice->spec.training->epochs.value == 0) rows.count = 0;
    return seen_merge(seen_collect(prepared, rows, arena, error), prepared->seen_by_origin, arena, error);
}

/* Nothing of a party's rows is kept. */
bool provenance_save(const Ensemble *scored, const json_t *result, const TensorFile *review, Error *error) {
    const Choice *choice = ensemble_choice(scored);
    const Prepared *prepared = choice->prepared;
    bool is_refitted = json_object_get(result, "refit") != NULL;
    json_auto_t *record = json_pack("{s:i, s:O, s:o}", "format", PROVENANCE_FORMAT, "result", result, "scored_models",
                                    list_scored_models(scored, error));
    Arena arena = {0};
    const SeenRows *seen = prepared->is_sharded ? NULL : collect_rows(choice, is_refitted, &arena, error);
    Tensor *tensors = arena_alloc(&arena, (size_t)review->count + 1, sizeof *tensors);
    for (int i = 0; i < review->count; i++)
        tensors[i] = review->tensors[i];
    if (seen) {
        tensors[review->count] =
            (Tensor){FINGERPRINTS, TENSOR_INT64, SHAPE(seen->count), (const char *)seen->fingerprints};
        json_object_update_new(record, json_pack("{s:o, s:o, s:I}", "columns", names_to_json(seen->columns), "targets",
                                                 names_to_json(seen->targets), "table_rows",
                                                 (json_int_t)prepared->first.examples->rows.count));
    }
    char *text = json_to_text(record);
    json_auto_t *metadata = json_pack("{s:s}", KEY, text);
    free(text);
    json_object_update(metadata, (json_t *)review->metadata);
    Path path = provenance_path(path_format("%s/" JOB_MODEL_FILE, scored->folder).text);
    if (!error_is_set(error)) safetensors_save(path.text, metadata, tensors, review->count + (seen != NULL), error);
    arena_free(&arena);
    return !error_is_set(error);
}

static const SeenRows *read_rows(const Tensor *tensor, const json_t *record, Arena *arena, Error *error) {
    int64_t count = tensor_bytes(tensor) / (int64_t)sizeof(uint64_t);
    uint64_t *aligned = arena_try_alloc(arena, count + 1, sizeof *aligned, error);
    if (!aligned) return NULL;
    SeenRows seen = {names_from_json(json_object_get(record, "columns"), arena),
                     names_from_json(json_object_get(record, "targets"), arena),
                     memcpy(aligned, tensor->bytes, (size_t)count * sizeof *aligned), count};
    return ARENA_COPY(arena, &seen);
}

bool provenance_load(Provenance *provenance, const char *model_file, Arena *arena, Error *error) {
    *provenance = (Provenance){0};
    Error fault = {0};
    const TensorFile *file = safetensors_open_in(arena, provenance_path(model_file).text, &fault);
    if (fault.kind == ERROR_NOT_FOUND) return true;
    if (!file) return error_set(error, fault.kind, fault.code, "its provenance file: %s", fault.detail);
    const json_t *record = arena_keep_json(arena, json_loads(json_text_at(file->metadata, KEY), 0, NULL));
    if (!file->is_verified || json_integer_at(record, "format") != PROVENANCE_FORMAT)
        return error_set(error, ERROR_INVALID, "invalid_provenance",
                         "its provenance file is damaged, or is from a newer traind");
    const json_t *result = json_object_get(record, "result"), *threshold = json_object_get(result, "threshold");
    const Tensor *fingerprints = safetensors_find(file, FINGERPRINTS);
    *provenance = (Provenance){fingerprints ? read_rows(fingerprints, record, arena, error) : NULL,
                               track_record_of(result),
                               json_integer_at(record, "table_rows"),
                               json_object_get(result, "refit") != NULL,
                               {json_number_value(threshold), threshold != NULL},
                               json_object_get(record, "scored_models")};
    return !error_is_set(error);
}

bool provenance_check(const char *model_file, Error *error) {
    Arena arena = {0};
    bool is_sound = provenance_load(&(Provenance){0}, model_file, &arena, error);
    arena_free(&arena);
    return is_sound;
}
