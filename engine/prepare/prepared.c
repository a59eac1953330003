#include "engine/prepare/backbone.h"
#include "engine/prepare/preparer.h"
#include "engine/prepare/tensor_traits.h"

const Column *prepared_find_column(const Prepared *prepared, const char *name, const char *pointer, json_t *mistakes) {
    const Dataset *dataset = prepared_dataset(prepared);
    const Column *column = dataset_column(dataset, name);
    if (column || mistakes_are_full(mistakes)) return column;
    Suggestion suggestion = {.word = name};
    for (int i = 0; i < dataset->column_count; i++)
        suggestion_offer(&suggestion, dataset->columns[i].name);
    mistake_add_unknown(mistakes, pointer, "column", suggestion);
    return NULL;
}

/* It is read as the training dataset was, and must have what the model needs. */
static bool open_validation_dataset(Preparer *preparer) {
    static const char POINTER[] = "/validation/dataset";
    const PrepareRequest *request = preparer->request;
    const Spec *spec = preparer->spec;
    json_t *mistakes = preparer->findings.mistakes;
    if (!spec->validation || !spec->validation->dataset) return true;
    const Dataset *dataset =
        request->open_dataset(request->context, spec->validation->dataset, preparer->prepared->schema, POINTER);
    if (!dataset) return false;
    for (int64_t i = 0; i < spec->features.count; i++)
        if (!dataset_match_column(dataset, spec->features.items[i]))
            return mistake_add(mistakes, POINTER, "lacks the feature \"%.200s\"", spec->features.items[i]);
    const char *exposure = preparer->prepared->target.exposure_column;
    if (exposure && !dataset_match_column(dataset, exposure))
        return mistake_add(mistakes, POINTER, "lacks the exposure \"%.200s\"", exposure);
    Examples *held = preparer->held = ARENA_NEW(preparer->arena, Examples);
    held->dataset = held->as_uploaded = dataset;
    Error error = {0};
    return prepare_labels(preparer, held, "validation ", preparer->findings.warnings, &error) ||
           findings_blame(preparer->findings, POINTER, &error);
}

static DataKind kind_of_data(const Prepared *prepared) {
    if (target_is_forecast(&prepared->target)) return DATA_SERIES;
    for (int64_t i = 0; i < prepared->spec.features.count; i++) {
        const Column *column = prepared_feature(prepared, i);
        const EncodingSpec *given = spec_encoding(&prepared->spec, column->name);
        if (given && given->encoding == &TOKENS_ENCODING) return DATA_STRUCTURED;
        if (prepared_has_backbone_for(prepared, column->name)) continue;
        if (tensor_traits(prepared_dataset(prepared), column).kind != TENSOR_PLAIN) return DATA_STRUCTURED;
    }
    return DATA_TABLE;
}

bool prepare(Prepared *prepared, const PrepareRequest *request, Arena *arena, Findings findings) {
    *prepared =
        (Prepared){*request->spec, request->scratch_folder, request->inherited, .backbones = request->backbones};
    prepared->remote = request->remote;
    Preparer preparer = {request, prepared, &prepared->spec, .arena = arena, .findings = findings};
    if (!prepare_open_shards(&preparer)) return false;
    bool has_target = prepare_target(&preparer); /* the features can be checked without it */
    if (!prepare_features(&preparer) || !has_target || !prepare_check_shards(&preparer) ||
        !open_validation_dataset(&preparer))
        return false;
    prepared->kind = kind_of_data(prepared);
    if (!prepare_split(&preparer) || (prepared->remote && !prepare_pool_columns(&preparer))) return false;
    prepare_weights(&preparer);
    prepare_decision(&preparer);
    if (target_reads_windows(&prepared->target))
        prepare_scale(&preparer);
    else
        prepare_history_labels(&preparer);
    return true;
}
