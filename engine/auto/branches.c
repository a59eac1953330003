/* The auto model for columns that have a structure: pictures, readings over time, and texts as tokens.
 * Each gets a branch of its own, and all the other columns share one. */
#include "engine/auto/draft.h"
#include "engine/base/memory.h"
#include "engine/prepare/tensor_traits.h"

/* Of more such columns, the rest are read as plain ones. */
enum { MOST_BRANCHES = 16 };
/* A picture is halved down to a side below the last, and by strides alone while it is beyond the first. */
enum { LARGEST_CONVOLVED_SIDE = 48, LAST_SIDE = 5, LAST_STEPS = 8, MOST_FILTERS = 128, JOINT_UNITS = 128 };
/* Colour gains from twice the filters, at four times the work: more pictures than this would get too few epochs. */
enum { MOST_WIDE_PICTURES = 8000 };
/* Fewer held-out pictures pick a lucky epoch, which does worse on new ones than the end of the cosine. */
enum { LEAST_JUDGING_PICTURES = 100 };
enum { ID_COUNT = 10000, EMBEDDING_WIDTH = 32, RECURRENT_UNITS = 32 };
/* A few minutes on two cores. */
static const double PICTURE_FLOPS = 3e13;
/* Keras's 0.99 would trail the weights by more steps than a small job has. */
static const double BATCH_NORM_MOMENTUM = 0.9;
static const double SHIFT = 0.05;

static RowSet fitting_rows(const Draft *draft) {
    return prepared_fitting_rows(draft->prepared, &draft->prepared->first);
}

/* Bytes are scaled by their encoder. */
static void add_normalization(Draft *draft, const TensorTraits *tensor) {
    const EncodingSpec *given = spec_encoding(draft->spec, tensor->column->name);
    if (!spec_scales(draft->spec) || tensor->column->element == ELEMENT_UINT8 || (given && given->divisor.is_set))
        return;
    if (draft->prepared->remote) { /* the spec would show one shard's means */
        draft_add(draft, "batch_normalization")->momentum = BATCH_NORM_MOMENTUM;
        return;
    }
    int64_t channels = tensor->channels;
    double *means = arena_alloc(draft->arena, 2 * (size_t)channels, sizeof *means), *variances = means + channels;
    tensor_measure_channels(tensor, fitting_rows(draft), means, variances);
    for (int64_t i = 0; i < channels; i++)
        if (!(variances[i] > 0)) variances[i] = 1;
    LayerSpec *normalization = draft_add(draft, "normalization");
    normalization->mean.each = (NumberList){means, channels};
    normalization->variance.each = (NumberList){variances, channels};
}

static void add_convolution(Draft *draft, const char *type, int filters, int size, int stride) {
    LayerSpec *convolution = draft_add(draft, type);
    convolution->filters = filters;
    convolution->kernel_size.one = some_integer(size);
    convolution->strides.one = some_integer(stride);
    convolution->padding.mode = some_choice(PADDING_SAME);
    convolution->use_bias = false;
    draft_add(draft, "batch_normalization")->momentum = BATCH_NORM_MOMENTUM;
    draft_add(draft, "activation")->activation = ACTIVATION_RELU;
}

static void add_pooling(Draft *draft, const char *type, int64_t size) {
    LayerSpec *pooling = draft_add(draft, type);
    pooling->pool_size.one = some_integer(size);
    pooling->padding.mode = some_choice(PADDING_SAME);
}

/* A value may depend on where things are in a picture, so only classes are augmented. */
static void add_augmentation(Draft *draft, const TensorTraits *pictures) {
    const Prepared *prepared = draft->prepared;
    if (!target_outcomes(&prepared->target) || spec_names_lbfgs(draft->spec)) return;
    if (pictures_may_be_mirrored(pictures, fitting_rows(draft), &prepared->target, &prepared->first.examples->labels))
        draft_add(draft, "random_flip")->mode = FLIP_HORIZONTAL;
    LayerSpec *translation = draft_add(draft, "random_translation");
    translation->height_factor.one = translation->width_factor.one = some_number(SHIFT);
}

static int doubled(int filters) {
    return (int)size_min(MOST_FILTERS, 2 * filters);
}

static void add_picture_branch(Draft *draft, const TensorTraits *pictures) {
    int64_t side = llround(sqrt((double)shape_count(pictures->extent)));
    bool is_wide = pictures->channels > 1 && draft->prepared->first.training.count <= MOST_WIDE_PICTURES;
    int filters = is_wide ? 32 : 16;
    add_augmentation(draft, pictures);
    add_normalization(draft, pictures);
    for (; side > LARGEST_CONVOLVED_SIDE; side = size_divide_up(side, 2))
        add_convolution(draft, "conv2d", 16, 3, 2);
    for (; side >= LAST_SIDE; side = size_divide_up(side, 2), filters = doubled(filters)) {
        add_convolution(draft, "conv2d", filters, 3, 1);
        add_convolution(draft, "conv2d", filters, 3, 1);
        add_pooling(draft, "max_pooling2d", 2);
    }
    draft_add(draft, "flatten");
}

/* A long run is pooled by four at a time. The last pool averages, since how often a pattern occurs may matter. */
static void add_readings_branch(Draft *draft, const TensorTraits *readings) {
    enum { LONG_RUN = 256, FIRST_FILTERS = 32, MOST_READING_FILTERS = 64 };
    add_normalization(draft, readings);
    add_convolution(draft, "conv1d", FIRST_FILTERS, 7, 1);
    int64_t steps = readings->extent.sizes[0];
    do {
        int pool = steps > LONG_RUN ? 4 : 2;
        add_pooling(draft, "max_pooling1d", pool);
        add_convolution(draft, "conv1d", MOST_READING_FILTERS, 5, 1);
        steps = size_divide_up(steps, pool);
    } while (steps > 2 * LAST_STEPS);
    add_pooling(draft, "average_pooling1d", size_divide_up(steps, 4));
    draft_add(draft, "flatten");
}

static void add_tokens_branch(Draft *draft) {
    LayerSpec *embedding = draft_add(draft, "embedding"), *gru = layer_spec_new("gru", draft->arena);
    embedding->input_dim = ID_COUNT;
    embedding->output_dim = EMBEDDING_WIDTH;
    embedding->mask_zero = true;
    gru->units = RECURRENT_UNITS;
    gru->return_sequences = true;
    draft_add(draft, "bidirectional")->layer = gru;
    draft_add(draft, "global_average_pooling1d");
}

/* False for a plain column. */
static bool add_branch(Draft *draft, const Column *column) {
    TensorTraits tensor = tensor_traits(prepared_dataset(draft->prepared), column);
    const EncodingSpec *given = spec_encoding(draft->spec, column->name);
    if (tensor.kind == TENSOR_PLAIN && !(given && given->encoding == &TOKENS_ENCODING)) return false;
    if (draft->features.count > 1) draft_add(draft, "input")->columns = draft_names(draft, column->name, NULL);
    if (tensor.has_channels_first) draft_add(draft, "channels_last");
    if (tensor.kind == TENSOR_PICTURE) add_picture_branch(draft, &tensor);
    if (tensor.kind == TENSOR_READINGS) add_readings_branch(draft, &tensor);
    if (tensor.kind == TENSOR_PLAIN) add_tokens_branch(draft);
    draft_add_dropout(draft, 0.2);
    return true;
}

/* Names the last layer, so that another can read it. */
static void end_branch(Draft *draft, Names *ends, const char *name) {
    ((LayerSpec *)draft->layers.items[draft->layers.count - 1])->name = name;
    names_add(ends, draft->arena, name);
}

static void write_network(Draft *draft, Candidate candidate) {
    (void)candidate;
    Names ends = {0}, others = {0};
    for (int64_t i = 0; i < draft->features.count; i++) {
        const Column *column = prepared_feature(draft->prepared, i);
        if (ends.count < MOST_BRANCHES && add_branch(draft, column))
            end_branch(draft, &ends, arena_format(draft->arena, "branch_%d", (int)ends.count + 1));
        else
            names_add(&others, draft->arena, column->name);
    }
    if (others.count) {
        draft_encode_all(draft, (EncodingStyle){.most_bins = 0});
        draft_add(draft, "input")->columns = others;
        draft_add(draft, "flatten");
        draft_add_dense(draft, JOINT_UNITS / 2);
        end_branch(draft, &ends, "other_columns");
    }
    if (ends.count > 1) {
        draft_add(draft, "concatenate")->inputs = ends;
        draft_add_dense(draft, JOINT_UNITS);
    }
    draft_add_output(draft);
}

/* Batch norm bears a higher rate. */
static void adapt_training(const Prepared *prepared, Candidate candidate, const Features *features,
                           TrainingDefaults *defaults, Arena *arena) {
    (void)candidate, (void)features, (void)arena;
    defaults->largest_batch = 128;
    defaults->most_epochs = 200;
    defaults->learning_rate = 0.002;
    defaults->batch_norm_learning_rate = 0.005;
    for (int64_t i = 0; i < prepared->spec.features.count; i++) {
        if (tensor_traits(prepared_dataset(prepared), prepared_feature(prepared, i)).kind != TENSOR_PICTURE) continue;
        defaults->most_flops = PICTURE_FLOPS;
        defaults->prefers_last_epoch = prepared->first.validation.count < LEAST_JUDGING_PICTURES &&
                                       !prepared->spec.optimizer && !prepared->spec.schedule;
    }
}

const AutoRules BRANCH_RULES = {.write = write_network, .adapt_training = adapt_training};
