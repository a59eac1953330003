/* A ridge classifier, a linear probe and a small network on frozen embeddings, and the backbone with a new head. */
#include "engine/auto/pretrained.h"

#include "engine/auto/draft.h"
#include "engine/base/memory.h"
#include "engine/families/network/optim/rules.h"
#include "engine/families/ridge/spec.h"

enum { HEAD_UNITS = 256, OTHER_UNITS = 64, LEAST_PHOTOGRAPH_SIDE = 32, LEAST_GREY_SIDE = 64 };
enum { FINE_TUNING_EPOCHS = 4, FINE_TUNING_STEPS = 200, MOST_FINE_TUNING_EPOCHS = 20, FINE_TUNING_BATCH = 16 };

const Variant PRETRAINED_MODEL = {
    "pretrained",
    TABLE({FIELD(PretrainedSpec, from), REQUIRED, "The pretrained model: its id, or a name that it is published as.",
           SHORT_NAME},
          {FIELD(PretrainedSpec, train), "\"head\"", "A head on its embeddings, or all its layers too.",
           CHOICES("head", "all")}),
    "A pretrained model with a new head, at which any other columns join. The job's spec has it written out.",
    sizeof(PretrainedSpec),
};

AutoSpec pretrained_as_auto(const PretrainedSpec *model, Arena *arena) {
    AutoSpec as_auto = {{&AUTO_MODEL}, EFFORT_NORMAL};
    names_add(&as_auto.pretrained, arena, model->from);
    candidates_add(&as_auto.candidates, arena, model->train == TRAIN_ALL ? CANDIDATE_FINE_TUNED : CANDIDATE_HEAD);
    return as_auto;
}

/* Small grey pictures, such as digits, are learnt better from nothing. */
bool column_holds_photographs(const Column *column) {
    const int64_t *sizes = column->shape.sizes;
    if (!column_holds_pictures(column) || column->shape.rank != 3) return false;
    return size_max(sizes[0], sizes[1]) >= (sizes[2] == 3 ? LEAST_PHOTOGRAPH_SIDE : LEAST_GREY_SIDE);
}

/* About a minute, five minutes and an hour on two cores. */
double embedding_budget_flops(Effort effort) {
    static const double FLOPS[] = {[EFFORT_QUICK] = 1e13, [EFFORT_NORMAL] = 6e13, [EFFORT_THOROUGH] = 6e14};
    return FLOPS[effort];
}

bool pretrained_has_no_rival(const Prepared *prepared) {
    for (int64_t i = 0; i < prepared_backbone_uses(prepared).count; i++)
        if (backbone_reads_pictures(prepared_backbone_uses(prepared).items[i].backbone)) return true;
    return prepared_backbone_uses(prepared).count > 0 && !table_has_blend(prepared);
}

/* Its kernel would give another column no more say than one dimension of an embedding. */
static bool suits_ridge(const Prepared *prepared) {
    return prepared->target.classes && spec_allows_many_fits(&prepared->spec) && prepared->spec.features.count == 1;
}

static void suggest(const Prepared *prepared, Candidates *suited, Arena *arena) {
    if (prepared_backbone_uses(prepared).count == 0) return;
    candidates_add(suited, arena, suits_ridge(prepared) ? CANDIDATE_RIDGE : CANDIDATE_HEAD);
    if (table_has_blend(prepared) && auto_effort(prepared) > EFFORT_QUICK)
        candidates_add(suited, arena, suits_ridge(prepared) ? CANDIDATE_HEAD : CANDIDATE_PROBE);
}

static void encode_by_backbone(Draft *draft, BackboneUse use, const Encoding *encoding) {
    EncodingSpec *settings = encoding_defaults(encoding, draft->arena);
    settings->from = use.backbone->id;
    draft_encode(draft, use.column, settings);
}

static void encode_embeddings(Draft *draft) {
    BackboneUses uses = prepared_backbone_uses(draft->prepared);
    for (int64_t i = 0; i < uses.count; i++)
        encode_by_backbone(draft, uses.items[i], &EMBEDDING_ENCODING);
    draft_encode_all(draft, (EncodingStyle){0});
}

/* A user's epochs are meant for the networks. */
static void write_ridge(Draft *draft) {
    encode_embeddings(draft);
    draft->own->model = ridge_classifier_spec_new(draft->arena);
    draft->own->training = NULL;
}

static void write_head(Draft *draft, Candidate candidate) {
    encode_embeddings(draft);
    /* A dimension of an embedding can be spared, but a column may not be. */
    if (draft->features.count == prepared_backbone_uses(draft->prepared).count) draft_add_dropout(draft, 0.2);
    if (candidate == CANDIDATE_HEAD) {
        draft_add_dense(draft, HEAD_UNITS);
        draft_add_dropout(draft, 0.3);
    }
    draft_add_output(draft);
}

static LayerSpec *last_layer(const Draft *draft) {
    return (LayerSpec *)draft->layers.items[draft->layers.count - 1];
}

/* A batch norm keeps its statistics, which a small batch would only spoil. The embedding is not scaled to a length of
 * 1, which would leave the new head's inputs tiny. */
static void copy_backbone_layers(Draft *draft, const Backbone *backbone) {
    LayerList layers = ((const NetworkSpec *)backbone->layers)->layers;
    for (int64_t i = 0; i < layers.count; i++) {
        LayerSpec *layer = ARENA_COPY(draft->arena, layers.items[i]);
        const char *type = ((const Variant *)layer->type)->name;
        if (text_equals(type, "batch_normalization")) layer->trainable = false;
        if (text_equals(type, "unit_normalization") || (text_equals(type, "dropout") && spec_names_lbfgs(draft->spec)))
            continue;
        *ARENA_PUSH(draft->arena, draft->layers.items, draft->layers.count) = layer;
    }
}

static void write_fine_tuned(Draft *draft) {
    BackboneUse use = draft->prepared->backbones->uses.items[0];
    encode_by_backbone(draft, use, backbone_reads_pictures(use.backbone) ? &PICTURE_ENCODING : &SUBWORDS_ENCODING);
    draft_encode_all(draft, (EncodingStyle){0});
    Names others = {0};
    for (int64_t i = 0; i < draft->features.count; i++)
        if (!text_equals(draft->features.items[i], use.column))
            names_add(&others, draft->arena, draft->features.items[i]);
    if (others.count) draft_add(draft, "input")->columns = draft_names(draft, use.column, NULL);
    copy_backbone_layers(draft, use.backbone);
    if (others.count) {
        const char *embedding = last_layer(draft)->name;
        draft_add(draft, "input")->columns = others;
        draft_add(draft, "flatten");
        draft_add_dense(draft, OTHER_UNITS)->name = "head.other_columns";
        draft_add(draft, "concatenate")->inputs = draft_names(draft, embedding, "head.other_columns", NULL);
    }
    draft_add_dropout(draft, 0.1);
    draft_add_output(draft)->name = "head.output";
}

static void write_candidate(Draft *draft, Candidate candidate) {
    if (candidate == CANDIDATE_RIDGE)
        write_ridge(draft);
    else if (candidate == CANDIDATE_FINE_TUNED)
        write_fine_tuned(draft);
    else
        write_head(draft, candidate);
}

/* It has two digits, since people read the resolved spec. */
static void add_multiplier(MultiplierSpec *multipliers, const char *layer, double factor, Arena *arena) {
    json_t *pair[] = {arena_keep_json(arena, json_sprintf("%s/", layer)),
                      arena_keep_json(arena, json_real(strtod(arena_format(arena, "%.2g", factor), NULL)))};
    *ARENA_PUSH(arena, multipliers->pairs.items, multipliers->pairs.count) = (JsonList){ARENA_COPY(arena, &pair), 2};
}

static bool is_trained(const Spec *spec, const LayerSpec *layer) {
    static const char *const WITH_VARIABLES[] = {"dense",
                                                 "conv2d",
                                                 "embedding",
                                                 "position_embedding",
                                                 "class_token",
                                                 "multi_head_attention",
                                                 "layer_normalization",
                                                 "layer_scale",
                                                 NULL};
    for (int64_t i = 0; i < spec->frozen.count; i++) {
        const char *name = spec->frozen.items[i];
        if (text_starts_with(layer->name, name) && strchr(".", layer->name[strlen(name)])) return false;
    }
    return layer->type && layer->trainable && choice_index(WITH_VARIABLES, ((const Variant *)layer->type)->name) >= 0;
}

/* The head is new, and has the full rate. The backbone's falls from its last layer to its first, whose features are the
 * most general (Howard and Ruder, 2018). A later layer's name may end in an earlier one's, and so is listed first. */
static const OptimizerSpec *fine_tuning_optimizer(const Spec *spec, LayerList layers, bool reads_pictures,
                                                  Arena *arena) {
    static const double HEAD_RATE = 2e-3, TEXT_RATE = 1e-4, PICTURE_RATE = 2e-5, FIRST_LAYER_SHARE = 0.2;
    OptimizerSpec *optimizer = optimizer_spec_new("adamw", arena);
    optimizer->learning_rate = HEAD_RATE;
    double last = (reads_pictures ? PICTURE_RATE : TEXT_RATE) / HEAD_RATE;
    for (int64_t i = layers.count - 1; i >= 0; i--)
        if (is_trained(spec, layers.items[i]))
            add_multiplier(&optimizer->lr_multipliers, layers.items[i]->name,
                           last * pow(FIRST_LAYER_SHARE, 1 - (double)(i + 1) / (double)layers.count), arena);
    return optimizer;
}

static void adapt_to_fine_tuning(const OptimizerSpec *optimizer, TrainingDefaults *defaults, Arena *arena) {
    defaults->optimizer = optimizer;
    defaults->regularization =
        ARENA_COPY(arena, (&(RegularizationSpec){.weight_decay = weight_decay_by_rate(0.01, arena)}));
    defaults->batch_rows = FINE_TUNING_BATCH;
    defaults->epochs = FINE_TUNING_EPOCHS;
    defaults->least_steps = FINE_TUNING_STEPS;
    defaults->most_epochs = MOST_FINE_TUNING_EPOCHS;
    defaults->most_flops = embedding_budget_flops(EFFORT_THOROUGH);
}

static void adapt_training(const Prepared *prepared, Candidate candidate, const Features *features,
                           TrainingDefaults *defaults, Arena *arena) {
    (void)features;
    if (candidate == CANDIDATE_FINE_TUNED) {
        const Backbone *backbone = prepared->backbones->uses.items[0].backbone;
        LayerList layers = ((const NetworkSpec *)backbone->layers)->layers;
        adapt_to_fine_tuning(fine_tuning_optimizer(&prepared->spec, layers, backbone_reads_pictures(backbone), arena),
                             defaults, arena);
        return;
    }
    defaults->learning_rate = candidate == CANDIDATE_PROBE ? 0.005 : 0.002;
    defaults->epochs = 20;
    defaults->least_steps = 600;
    defaults->most_epochs = 100;
    defaults->most_flops = 3e11;
}

static bool has_encoding(const Features *features, const Encoding *encoding) {
    for (int i = 0; i < features->encoder_count; i++)
        if (features->encoders[i].encoding == encoding) return true;
    return false;
}

/* The layers that start from the origin's weights, less a head that an earlier fine-tuning gave it. */
static LayerList loaded_backbone_layers(LayerList all, const TensorFile *origin, Arena *arena) {
    NameMap loaded = {0};
    for (const Tensor *tensor = origin->tensors; tensor < origin->tensors + origin->count; tensor++)
        name_map_add(&loaded, arena, arena_format(arena, "%.*s", (int)strcspn(tensor->name, "/"), tensor->name), 0);
    LayerList layers = {0};
    for (int64_t i = 0; i < all.count; i++) {
        const char *name = all.items[i]->name;
        if (name && name_map_has(&loaded, name) && !text_starts_with(name, "head."))
            *ARENA_PUSH(arena, layers.items, layers.count) = all.items[i];
    }
    return layers;
}

void pretrained_adapt_to_origin(const Spec *spec, const Features *features, const TensorFile *origin,
                                TrainingDefaults *defaults, Arena *arena) {
    bool reads_pictures = has_encoding(features, &PICTURE_ENCODING);
    if (defaults->optimizer || !text_equals(((const Variant *)spec->model->type)->name, "network") ||
        (!reads_pictures && !has_encoding(features, &SUBWORDS_ENCODING)))
        return;
    LayerList layers = loaded_backbone_layers(((const NetworkSpec *)spec->model)->layers, origin, arena);
    if (layers.count > 0)
        adapt_to_fine_tuning(fine_tuning_optimizer(spec, layers, reads_pictures, arena), defaults, arena);
}

const AutoRules PRETRAINED_RULES = {CANDIDATE_PROBE, CANDIDATE_FINE_TUNED, suggest, write_candidate, adapt_training};
