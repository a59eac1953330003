#include "service/federation/vertical/own_job.h"

#include "engine/base/memory.h"
#include "service/federation/vertical/keys.h"

static void release_dataset(void *dataset) {
    dataset_close(dataset);
}

static bool open_data(OwnJob *own, const char *id, const char *pointer, Arena *arena, Findings findings) {
    const JobEnvironment *environment = own->job.environment;
    Path folder;
    if (!environment->find_dataset(environment->context, id, &folder))
        return mistake_add(findings.mistakes, pointer, "there is no dataset \"%s\"", id);
    Error fault = {0};
    Dataset *dataset = dataset_open(folder.text, &fault);
    if (!dataset) return findings_blame(findings, pointer, &fault);
    arena_defer(arena, release_dataset, dataset);
    OwnData *data = &own->data[own->data_count++];
    *data = (OwnData){id, dataset, keys_find_column(dataset, own->job.spec->federated->key, &fault),
                      .scores = arena_alloc(arena, (size_t)own->score_columns.count, sizeof(double *))};
    if (!data->key) return findings_blame(findings, data == own->data ? "/federated/key" : pointer, &fault);
    for (int64_t i = 0; i < own->score_columns.count; i++) {
        if (dataset_match_column(dataset, own->score_columns.items[i]))
            return mistake_add(findings.mistakes, pointer, "has a column \"%s\", a name that a vertical model needs",
                               own->score_columns.items[i]);
        if (!(data->scores[i] = arena_try_alloc(arena, dataset->rows, sizeof(double), findings.error))) return false;
    }
    return true;
}

static bool keep_shared_targets(Column *target, const OwnData *data, Arena *arena, Error *error) {
    SCOPED bool *is_shared = memory_try_alloc(data->dataset->rows, sizeof *is_shared, error);
    for (int64_t row = 0; is_shared && row < data->dataset->rows; row++)
        is_shared[row] = data->shared_keys[row] >= 0;
    return is_shared && column_keep_rows(target, is_shared, data->dataset->rows, arena, error);
}

static const Dataset *view_dataset(void *context, const char *id, const Dataset *dataset, Arena *arena, Error *error) {
    OwnJob *own = context;
    const OwnData *data = text_equals(id, own->data->id) ? own->data : own_validation_data(own);
    if (dataset->rows != data->dataset->rows) {
        error_set(error, ERROR_INVALID, "invalid_dataset", "it has other rows when it is read as the job's dataset is");
        return NULL;
    }
    int count = (int)own->score_columns.count;
    Column *columns = arena_alloc(arena, (size_t)count + 1, sizeof *columns);
    for (int i = 0; i < count; i++)
        columns[i] = column_of_numbers(own->score_columns.items[i], data->scores[i], dataset->rows);
    const Column *target = dataset_match_column(dataset, spec_targets(own->job.spec).items[0]);
    if (data->shared_keys && target && target->type != COLUMN_TENSOR) {
        columns[count] = *target;
        if (!keep_shared_targets(&columns[count++], data, arena, error)) return NULL;
    }
    return dataset_with_columns(dataset, columns, count, NULL, arena);
}

/* A member that was left out, or null, gets the fallback, which this takes. */
static json_t *member_or(json_t *object, const char *key, json_t *fallback) {
    const json_t *member = json_object_get(object, key);
    if (member && !json_is_null(member))
        json_decref(fallback);
    else
        json_object_set_new(object, key, fallback);
    return json_object_get(object, key);
}

/* A column whose encoding is named is a feature even while it is all zeros. */
static json_t *spec_for_engine(const OwnJob *own) {
    const Spec *given = own->job.spec;
    json_t *spec = json_deep_copy(own->job.given);
    json_object_del(spec, "federated");
    json_object_update_new(spec, json_pack("{s:{s:s}, s:s}", "model", "type", "linear", "device", "cpu"));
    json_t *encodings = member_or(member_or(spec, "preprocessing", json_object()), "columns", json_object());
    for (int64_t i = 0; i < own->score_columns.count; i++) {
        json_object_set_new(encodings, own->score_columns.items[i], json_pack("{s:s}", "encoding", "number"));
        json_array_append_new(json_object_get(spec, "features"), json_string(own->score_columns.items[i]));
    }
    if (!given->features.items && !names_have(given->ignore, own->data->key->name))
        json_array_append_new(member_or(spec, "ignore", json_array()), json_string(own->data->key->name));
    return spec;
}

bool own_job_open(OwnJob *own, FederatedJob job, Arena *arena, Findings findings) {
    *own = (OwnJob){job, .environment = *job.environment};
    own->environment.viewer = (DatasetViewer){own, view_dataset};
    own->environment.prepared_file = NULL;
    for (int i = 0; i < links_count(job.links); i++)
        names_add(&own->score_columns, arena, arena_format(arena, "party_%d_score", i + 1));
    const char *held = job.spec->validation ? job.spec->validation->dataset : NULL;
    if (!open_data(own, job.spec->dataset, "/dataset", arena, findings) ||
        (held && !text_equals(held, job.spec->dataset) &&
         !open_data(own, held, "/validation/dataset", arena, findings)))
        return false;
    own->spec = arena_keep_json(arena, spec_for_engine(own));
    return true;
}
