#include "engine/job/backbones.h"

#include "engine/auto/pretrained.h"
#include "engine/base/memory.h"

/* With more rows than this, a model from nothing does well enough to go without a hint. */
enum { MOST_HINTED_ROWS = 10000 };

/* NULL for any other model. */
static const AutoSpec *auto_model_of(const Spec *spec) {
    return spec->model->type == &AUTO_MODEL ? (const AutoSpec *)spec->model : NULL;
}

static bool lists_candidate(const AutoSpec *model, Candidate first, Candidate last) {
    for (int64_t i = 0; model && model->candidates.items && i < model->candidates.count; i++)
        if (model->candidates.items[i] >= first && model->candidates.items[i] <= last) return true;
    return false;
}

static bool lists_pretrained(const AutoSpec *model) {
    return lists_candidate(model, CANDIDATE_PROBE, CANDIDATE_FINE_TUNED);
}

static bool fine_tunes(const AutoSpec *model) {
    return lists_candidate(model, CANDIDATE_FINE_TUNED, CANDIDATE_FINE_TUNED);
}

void backbones_expand_model(Job *job, Spec *spec) {
    Arena *arena = &job->arena;
    json_t *mistakes = job->findings.mistakes;
    job->backbones = ARENA_COPY(arena, &(JobBackbones){arena});
    job->backbone_pointer = "/model/pretrained";
    if (spec->model->type == &PRETRAINED_MODEL) {
        AutoSpec as_auto = pretrained_as_auto((const PretrainedSpec *)spec->model, arena);
        spec->model = ARENA_COPY(arena, &as_auto);
        job->backbone_pointer = "/model/from";
    }
    const AutoSpec *model = auto_model_of(spec);
    if (model && model->pretrained.count && spec->init && spec->init->from && lists_pretrained(model))
        mistake_add(mistakes, "/init/from", "cannot go with a pretrained model, which is a start of its own");
    if (!fine_tunes(model)) return;
    if (!spec->init) spec->init = SECTION_DEFAULTS(InitSpec, INIT_FIELDS, arena); /* so that it gets no folds */
    if (model->candidates.count > 1 || model->pretrained.count != 1)
        mistake_add(mistakes, "/model/candidates", "takes \"fine_tuned\" alone, with one model in \"pretrained\"");
}

static void release_model(void *model) {
    model_free(model);
}

/* NULL if there is no such model, or it is no backbone. That is a mistake unless the pointer is NULL. */
static const Backbone *open_backbone(Job *job, const char *reference, const char *pointer) {
    const JobEnvironment *environment = job->environment;
    Backbones *all = &job->backbones->all;
    json_t *mistakes = job->findings.mistakes;
    if (backbones_find(*all, reference)) return backbones_find(*all, reference);
    char *id = arena_alloc(&job->arena, JOB_ID_SIZE, 1);
    Path file;
    if (!environment->find_model(environment->context, reference, id, &file)) {
        if (pointer) mistake_add(mistakes, pointer, "there is no model \"%s\"; `traind pull` fetches one", reference);
        return NULL;
    }
    if (backbones_find(*all, id)) return backbones_find(*all, id);
    Error error = {0};
    Model *model = all->count < MOST_BACKBONES ? model_load(file.text, &error) : NULL;
    arena_defer(&job->arena, release_model, model);
    Backbone *backbone = model ? backbone_of(model, id, &job->arena) : NULL;
    if (backbone) *ARENA_PUSH(&job->arena, all->items, all->count) = backbone;
    if (error_is_set(&error))
        findings_blame(job->findings, pointer ? pointer : "/model", &error);
    else if (!backbone && pointer && model)
        mistake_add(mistakes, pointer, "\"%s\" is no pretrained model; init.from goes on from any other", reference);
    else if (!backbone && pointer)
        mistake_add(mistakes, pointer, "a job takes at most %d pretrained models", MOST_BACKBONES);
    return backbone;
}

/* An encoder that is inherited has all that it needs, though the model that it came from may be gone. */
static bool open_for_encodings(Job *job, Spec *spec) {
    EncodingMap given = spec->preprocessing->columns;
    if (!given.items) return true;
    PreprocessingSpec *section = ARENA_COPY(&job->arena, spec->preprocessing);
    bool are_open = true;
    section->columns.items = arena_alloc(&job->arena, (size_t)given.keys.count, sizeof *given.items);
    for (int64_t i = 0; i < given.keys.count; i++) {
        section->columns.items[i] = given.items[i];
        if (!given.items[i] || !given.items[i]->from) continue;
        Pointer pointer =
            pointer_to_member(pointer_to_member("/preprocessing/columns", key_at(given.keys, i)).text, "from");
        const Backbone *backbone = open_backbone(job, given.items[i]->from, job->inherited ? NULL : pointer.text);
        EncodingSpec *settings = ARENA_COPY(&job->arena, given.items[i]);
        if (backbone) settings->from = backbone->id;
        section->columns.items[i] = settings;
        are_open &= backbone || job->inherited;
    }
    spec->preprocessing = section;
    return are_open;
}

/* They have embedded none of this job's columns. */
static void borrow_backbones(Job *job, Backbones lent) {
    Backbones *all = &job->backbones->all;
    for (int64_t i = 0; i < lent.count; i++)
        *ARENA_PUSH(&job->arena, all->items, all->count) =
            backbone_of(lent.items[i]->model, lent.items[i]->id, &job->arena);
}

bool backbones_open_named(Job *job, Spec *spec) {
    if (job->scored)
        borrow_backbones(job, job->scored->backbones->all);
    else if (job->inherited)
        borrow_backbones(job, job->origin_model->backbones);
    bool are_open = open_for_encodings(job, spec);
    const AutoSpec *model = auto_model_of(spec);
    for (int64_t i = 0; model && i < model->pretrained.count; i++)
        are_open &= open_backbone(job, model->pretrained.items[i], job->backbone_pointer) != NULL;
    return are_open && !mistakes_under(job->findings.mistakes, "/init/from") &&
           !(fine_tunes(model) && mistakes_under(job->findings.mistakes, "/model/candidates"));
}

/* Whether the auto model goes by what is published, as it does unless it is told what to try. */
static bool takes_published(const Job *job, const Spec *spec) {
    const AutoSpec *model = auto_model_of(spec);
    if (!model || model->pretrained.items || job->inherited || spec->sequence) return false;
    return model->candidates.items ? lists_pretrained(model) : spec_allows_many_fits(spec);
}

static const Backbone *find_asked(Job *job, const Spec *spec, bool is_for_pictures) {
    const AutoSpec *model = auto_model_of(spec);
    for (int64_t i = 0; model && i < model->pretrained.count; i++) {
        const Backbone *backbone = open_backbone(job, model->pretrained.items[i], NULL);
        if (backbone && backbone_reads_pictures(backbone) == is_for_pictures) return backbone;
    }
    return NULL;
}

static bool is_open_to_choice(const Spec *spec, const Column *column) {
    bool is_feature = spec->features.items
                          ? names_have(spec->features, column->name)
                          : !names_have(spec->ignore, column->name) && !names_have(spec_targets(spec), column->name);
    return is_feature && !spec_encoding(spec, column->name);
}

typedef LIST_OF(const Column *) Columns;

static int64_t size_of(const Column *column) {
    const TextList *texts = &column->texts;
    return texts->count ? texts->offsets[texts->count - 1] : shape_count(column->shape);
}

/* Texts or photographs. If there are none and a backbone is asked for, it takes the largest column that it can: texts
 * that repeat are a category, and small grey pictures are no photographs. */
static Columns find_columns(Job *job, const Spec *spec, const Dataset *dataset, bool is_for_pictures, bool is_asked) {
    Columns found = {0};
    const Column *largest = NULL;
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++) {
        bool is_usual = is_for_pictures ? column_holds_photographs(column) : column->type == COLUMN_TEXT;
        bool may_do = is_asked && (is_for_pictures ? column_holds_pictures(column) : column->type == COLUMN_CATEGORY);
        if ((!is_usual && !may_do) || !is_open_to_choice(spec, column)) continue;
        if (is_usual) *ARENA_PUSH(&job->arena, found.items, found.count) = column;
        if (!largest || size_of(column) > size_of(largest)) largest = column;
    }
    if (largest && (found.count == 0 || fine_tunes(auto_model_of(spec))))
        found = (Columns){ARENA_COPY(&job->arena, &largest), 1};
    return found;
}

static void hint_at_pull(const Job *job, bool is_for_pictures) {
    warning_add(job->findings.warnings, "no_pretrained_model",
                "on so few %s, a pretrained model usually does far better than one "
                "from nothing; run `traind pull %s`, and submit the job again",
                is_for_pictures ? "photographs" : "texts",
                is_for_pictures ? "facebook/dinov2-small --as " PUBLISHED_PICTURE_BACKBONE
                                : "sentence-transformers/all-MiniLM-L6-v2 --as " PUBLISHED_TEXT_BACKBONE);
}

static const Backbone *find_published(Job *job, const Spec *spec, Columns columns, int64_t rows, bool is_for_pictures) {
    const char *name = is_for_pictures ? PUBLISHED_PICTURE_BACKBONE : PUBLISHED_TEXT_BACKBONE;
    const Backbone *backbone = open_backbone(job, name, NULL);
    bool is_main_input = is_for_pictures || 2 * columns.count >= spec->features.count;
    if (!backbone || backbone_reads_pictures(backbone) != is_for_pictures) {
        if (is_main_input && rows <= MOST_HINTED_ROWS) hint_at_pull(job, is_for_pictures);
        return NULL;
    }
    double flops = 0;
    for (int64_t i = 0; i < columns.count; i++)
        flops += (double)rows * backbone_mean_steps(backbone, columns.items[i], rows) * backbone->flops_per_step;
    if (flops <= embedding_budget_flops(auto_model_of(spec)->effort) || lists_pretrained(auto_model_of(spec)))
        return backbone;
    warning_add(job->findings.warnings, "pretrained_left_out",
                "embedding so many rows with \"%s\" is more work than this effort "
                "allows; raise model.effort, or list it in model.pretrained",
                name);
    return NULL;
}

static void choose_uses(Job *job, const Spec *spec, const Dataset *dataset, bool is_for_pictures) {
    const Backbone *backbone = find_asked(job, spec, is_for_pictures);
    if (!backbone && !takes_published(job, spec)) return;
    Columns columns = find_columns(job, spec, dataset, is_for_pictures, backbone != NULL);
    if (!backbone && columns.count > 0) backbone = find_published(job, spec, columns, dataset->rows, is_for_pictures);
    BackboneUses *uses = &job->backbones->uses;
    for (int64_t i = 0; backbone && i < columns.count; i++)
        *ARENA_PUSH(&job->arena, uses->items, uses->count) =
            (BackboneUse){arena_format(&job->arena, "%s", columns.items[i]->name), backbone};
}

/* NULL if none reads it. */
static const Backbone *backbone_for(const Job *job, const Spec *spec, const Column *column) {
    const EncodingSpec *given = spec_encoding(spec, column->name);
    for (int64_t i = 0; i < job->backbones->uses.count; i++)
        if (text_equals(job->backbones->uses.items[i].column, column->name))
            return job->backbones->uses.items[i].backbone;
    return given ? backbones_find(job->backbones->all, given->from) : NULL;
}

const json_t *backbones_choose_for_pictures(Job *job, const Spec *spec, const Dataset *dataset) {
    if (job->backbones->uses.count == 0) choose_uses(job, spec, dataset, true);
    if (!dataset_has_picture_files(dataset)) return NULL;
    json_t *schema = arena_keep_json(&job->arena, json_array());
    bool differs = false;
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++) {
        json_t *entry = dataset_column_schema(dataset, column);
        const Backbone *backbone = column_holds_pictures(column) ? backbone_for(job, spec, column) : NULL;
        json_array_append_new(schema, entry);
        if (!backbone || !backbone_reads_pictures(backbone)) continue;
        json_object_set(entry, "shape", json_object_get(backbone->input->record, "shape"));
        json_object_del(entry, "framing"); /* the backbone may have none */
        json_object_set(entry, "framing", json_object_get(backbone->input->record, "framing"));
        differs = true;
    }
    return differs ? schema : NULL;
}

/* It starts where init.from would have it, and the head is initialised. */
static void start_from_backbone(Job *job) {
    const Backbone *backbone = job->backbones->uses.items[0].backbone;
    Spec *spec = &job->prepared.spec;
    InitSpec *init = ARENA_COPY(&job->arena, spec->init);
    init->from = backbone->id;
    spec->init = init;
    job->origin_model = backbone->model;
    job->origin_members = backbone->model->members;
    job->origin_member_count = 1;
}

bool backbones_settle(Job *job) {
    Spec *spec = &job->prepared.spec;
    const AutoSpec *given = auto_model_of(spec);
    if (!given) return true;
    choose_uses(job, spec, prepared_dataset(&job->prepared), false);
    BackboneUses *uses = &job->backbones->uses, all = *uses;
    AutoSpec *model = ARENA_COPY(&job->arena, given);
    model->pretrained = (Names){0};
    uses->count = 0;
    for (int64_t i = 0; i < all.count; i++) {
        const BackboneUse *use = &all.items[i];
        if (!names_have(spec->features, use->column)) continue;
        uses->items[uses->count++] = *use;
        if (!names_have(model->pretrained, use->backbone->id))
            names_add(&model->pretrained, &job->arena, use->backbone->id);
    }
    json_t *mistakes = job->findings.mistakes;
    if (model->pretrained.count < given->pretrained.count)
        return mistake_add(
            mistakes, job->backbone_pointer,
            "would do nothing: no feature is left for it to read. A model of "
            "texts takes a text or a category, and one of pictures takes bytes with their channels last");
    if (given->candidates.items && lists_pretrained(given) != (uses->count > 0))
        return mistake_add(mistakes, "/model/candidates",
                           "must list a pretrained candidate just when \"pretrained\" has a model");
    if (uses->count > 0) spec->model = &model->base;
    if (fine_tunes(given)) start_from_backbone(job);
    return true;
}

Names backbones_of_members(const Job *job, const Ensemble *ensemble) {
    for (int i = 0; i < ensemble->member_count; i++)
        if (candidate_is_pretrained(job->candidates.items[ensemble->members[i]->index]))
            return auto_model_of(&job->prepared.spec)->pretrained;
    return (Names){0};
}
