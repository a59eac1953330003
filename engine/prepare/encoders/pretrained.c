/* The encodings that take after a backbone: what it reads, and what it gives. */
#include "engine/prepare/backbone.h"

#include "engine/base/memory.h"
#include "engine/data/formats/picture.h"
#include "engine/prepare/encoders/words.h"
#include "engine/prepare/tokenizers/tokenizer.h"

#include <ctype.h>

enum { LEAST_LENGTH = 2, MOST_LENGTH = 1 << 16, USUAL_LENGTH_STEP = 64, MOST_MEASURED_ROWS = 1000 };

static void *summarise_nothing(Fitting fitting, ColumnRows training) {
    (void)fitting, (void)training;
    return NULL;
}

static void merge_nothing(Fitting fitting, void *summary, const void *more) {
    (void)fitting, (void)summary, (void)more;
}

static void copy_from_backbone(Fitting fitting, json_t *record, const char *key) {
    json_object_set(record, key, json_object_get(fitting.backbone->input->record, key));
}

typedef struct {
    int64_t most;
    double mean;
} TokenCounts;

/* In an even sample of the rows. */
static TokenCounts count_tokens(const Backbone *backbone, ColumnRows part) {
    int64_t length = backbone->input->dense_width, count = size_min(part.rows.count, MOST_MEASURED_ROWS);
    SCOPED int32_t *ids = memory_alloc((size_t)length, sizeof *ids);
    TokenCounts counts = {0};
    for (int64_t i = 0; i < count; i++) {
        Span text = span_of(column_text_at(part.column, row_set_at(part.rows, i * part.rows.count / count)));
        int64_t tokens = tokenizer_encode(backbone->input->state, text, ids, length);
        counts = (TokenCounts){size_max(counts.most, tokens), counts.mean + (double)tokens / (double)count};
    }
    return counts;
}

static void *summarise_subwords(Fitting fitting, ColumnRows training) {
    TokenCounts counts = count_tokens(fitting.backbone, training);
    return ARENA_COPY(fitting.arena, &counts);
}

static void merge_subwords(Fitting fitting, void *summary, const void *more) {
    (void)fitting;
    TokenCounts *counts = summary;
    counts->most = size_max(counts->most, ((const TokenCounts *)more)->most);
}

/* Training keeps room for every step of every row, so a length far beyond the texts' would take fewer rows at once.
 * But a party's longest text must not show, so between services the length is the model's. */
static void finish_subwords(Fitting fitting, void *summary, json_t *record) {
    int64_t roomy = size_round_up(((const TokenCounts *)summary)->most, USUAL_LENGTH_STEP);
    int64_t most = fitting.backbone->input->dense_width;
    copy_from_backbone(fitting, record, "tokenizer");
    if (!fitting.settings->length.is_set)
        json_object_set_new(record, "length", json_integer(fitting.remote ? most : size_min(roomy, most)));
}

static bool open_subwords(Encoder *encoder, Arena *arena) {
    encoder->shape = SHAPE(encoder->settings->length.value);
    encoder->state = tokenizer_open(json_object_get(encoder->record, "tokenizer"), arena);
    return encoder->state && encoder->settings->length.is_set;
}

static void write_subwords(const Binding *binding, int64_t first, int64_t count, double *inputs) {
    int64_t length = binding->encoder->dense_width;
    SCOPED int32_t *ids = memory_alloc((size_t)length, sizeof *ids);
    for (int64_t row = 0; row < count; row++, inputs += length) {
        Span text = span_of(column_text_at(binding->column, first + row));
        for (int64_t i = 0, end = tokenizer_encode(binding->encoder->state, text, ids, length); i < end; i++)
            inputs[i] = ids[i];
    }
}

int64_t subwords_id_count(const Encoder *encoder) {
    return ((const Tokenizer *)encoder->state)->id_count;
}

const Encoding SUBWORDS_ENCODING = {
    {"subwords",
     TABLE(BACKBONE_FIELD(NULL),
           {FIELD(EncodingSpec, length), NULL,
            "Longer texts are cut. By default the training texts fit, as far as the model allows.",
            BETWEEN(LEAST_LENGTH, MOST_LENGTH)}),
     "The ids of a pretrained model's tokens, for an embedding; 0 pads."},
    .suits = column_has_words,
    .summarise = summarise_subwords,
    .merge = merge_subwords,
    .finish = finish_subwords,
    .open = open_subwords,
    .write_dense = write_subwords,
};

static int channels_of(Shape shape) {
    return shape.rank == 3 ? (int)shape.sizes[2] : 1;
}

/* Rows that are sent as JSON have floats, so those are taken too. */
static bool has_shape_of_pictures(const Column *column) {
    Shape shape = column->shape;
    bool has_channels = shape.rank == 2 || (shape.rank == 3 && (shape.sizes[2] == 1 || shape.sizes[2] == 3));
    return column->type == COLUMN_TENSOR && column->elements && has_channels;
}

bool column_holds_pictures(const Column *column) {
    return has_shape_of_pictures(column) && column->element == ELEMENT_UINT8;
}

static void finish_picture(Fitting fitting, void *summary, json_t *record) {
    (void)summary;
    copy_from_backbone(fitting, record, "shape");
    copy_from_backbone(fitting, record, "framing");
}

static bool open_picture(Encoder *encoder, Arena *arena) {
    Framing framing = framing_from_json(json_object_get(encoder->record, "framing"));
    Shape *shape = &encoder->shape;
    encoder->state = ARENA_COPY(arena, &framing);
    encoder->spread = UINT8_MAX;
    return shape_from_json(json_object_get(encoder->record, "shape"), shape) && shape->rank == 3 &&
           shape->sizes[2] == 3 && shape_count(*shape) > 0 &&
           size_max(shape->sizes[0], shape->sizes[1]) <= DATA_MAX_PICTURE_SIDE;
}

static Picture picture_in(Shape shape, uint8_t *pixels) {
    return (Picture){(int)shape.sizes[0], (int)shape.sizes[1], channels_of(shape), pixels};
}

/* The scratch is for one picture of the column and one of the model's. */
static bool bind_picture(Binding *binding, Arena *arena, json_t *warnings, Error *error) {
    (void)warnings;
    binding->scratch =
        arena_try_alloc(arena, shape_count(binding->column->shape) + binding->encoder->dense_width, 1, error);
    return binding->scratch != NULL;
}

/* Picture files have been read at the model's size. Arrays of another are resized here. */
static void write_picture(const Binding *binding, int64_t first, int64_t count, double *inputs) {
    const Column *column = binding->column;
    const Encoder *encoder = binding->encoder;
    if (!column) return;
    int64_t size = shape_count(column->shape);
    Picture given = picture_in(column->shape, binding->scratch), resized = given;
    if (!shape_equals(column->shape, encoder->shape)) resized = picture_in(encoder->shape, given.pixels + size);
    resized.framing = *(const Framing *)encoder->state;
    for (int64_t row = first; row < first + count; row++) {
        for (int64_t i = 0; i < size; i++)
            given.pixels[i] = (uint8_t)lrint(
                fmin(fmax(element_get(column->element, column->elements, row * size + i), 0), UINT8_MAX));
        if (resized.pixels != given.pixels) picture_resize(&given, &resized);
        for (int64_t i = 0; i < encoder->dense_width; i++)
            *inputs++ = resized.pixels[i] / encoder->spread;
    }
}

static bool read_picture_in_place(const Binding *binding, int64_t first, Source *source) {
    const Column *column = binding->column;
    return column && column->element == ELEMENT_UINT8 && shape_equals(column->shape, binding->encoder->shape) &&
           TENSOR_ENCODING.read_in_place(binding, first, source);
}

const Encoding PICTURE_ENCODING = {
    {"picture", TABLE(BACKBONE_FIELD(NULL)), "Pixels from 0 to 1, resized and cropped as a pretrained model has them."},
    .suits = has_shape_of_pictures,
    .summarise = summarise_nothing,
    .merge = merge_nothing,
    .finish = finish_picture,
    .open = open_picture,
    .bind = bind_picture,
    .write_dense = write_picture,
    .read_in_place = read_picture_in_place,
};

double backbone_mean_steps(const Backbone *backbone, const Column *column, int64_t rows) {
    if (backbone_reads_pictures(backbone)) return 1;
    return count_tokens(backbone, (ColumnRows){column, {.count = rows}}).mean;
}

static bool may_be_embedded(const Column *column) {
    return column_has_words(column) || has_shape_of_pictures(column);
}

static void finish_embedding(Fitting fitting, void *summary, json_t *record) {
    (void)summary;
    json_object_set_new(record, "width", json_integer(fitting.backbone->width));
}

static bool open_embedding(Encoder *encoder, Arena *arena) {
    (void)arena;
    encoder->shape = SHAPE(json_integer_at(encoder->record, "width"));
    return encoder->shape.sizes[0] > 0 && encoder->shape.sizes[0] <= MOST_UNITS;
}

/* A job has embedded the whole column. A prediction has not, and gives the binding its rows block by block. */
static bool bind_embedding(Binding *binding, Arena *arena, json_t *warnings, Error *error) {
    (void)arena, (void)warnings, (void)error;
    const Backbone *backbone = binding->encoder->backbone;
    for (int i = 0; backbone && i < backbone->column_count; i++)
        if (backbone->columns[i].column == binding->column) binding->scratch = &backbone->columns[i];
    return true;
}

/* Every vector gets the same length, whatever the backbone, so that one penalty suits them all. A missing text is
 * zeros. */
static void write_embedding(const Binding *binding, int64_t first, int64_t count, double *inputs) {
    const Embedded *embedded = binding->scratch;
    int64_t width = binding->encoder->dense_width;
    for (int64_t row = first; embedded && row < first + count; row++, inputs += width) {
        const float *vector = embedded->vectors + (row - embedded->first) * width;
        if (binding->column->codes && binding->column->codes[row] < 0) continue;
        double squares = 0;
        for (int64_t i = 0; i < width; i++)
            squares += (double)vector[i] * vector[i];
        double scale = binding->encoder->settings->norm / sqrt(squares);
        for (int64_t i = 0; squares > 0 && i < width; i++)
            inputs[i] = scale * vector[i];
    }
}

static json_t *name_dimension(const Encoder *encoder, int64_t index) {
    return TENSOR_ENCODING.name_input(encoder, index);
}

static void append_as_words(Buffer *text, const char *name) {
    for (const char *at = name; *at; at++) {
        if (at > name && islower((unsigned char)at[-1]) && isupper((unsigned char)*at)) buffer_append_text(text, " ");
        buffer_append(text, strchr("_./", *at) ? " " : at, 1);
    }
    buffer_append(text, "", 1);
}

static bool has_letter(const char *name) {
    return name && name[strspn(name, "0123456789 _.,/+-")] != '\0';
}

const Column *class_names_column(const Target *target, Arena *arena) {
    int64_t count = target->class_count, *offsets = arena_alloc(arena, (size_t)count + 1, sizeof *offsets);
    int32_t *codes = arena_alloc(arena, (size_t)count, sizeof *codes);
    SCOPED_BUFFER text = {.limit = SIZE_HUGE};
    for (int32_t label = 0; label < count; label++) {
        const char *name = json_string_value(json_array_get(target->classes, (size_t)label));
        codes[label] = has_letter(name) ? label : -1;
        append_as_words(&text, name ? name : "");
        offsets[label + 1] = (int64_t)text.length;
    }
    char *bytes = memcpy(arena_alloc(arena, text.length, 1), buffer_text(&text), text.length);
    return ARENA_COPY(arena, (&(Column){"class", COLUMN_TEXT, .codes = codes, .texts = {count, offsets, bytes}}));
}

bool embedding_of_class_name(const Encoder *encoder, int64_t label, double *inputs) {
    Embedded names = encoder->backbone ? encoder->backbone->class_names : (Embedded){0};
    if (!names.column || names.column->codes[label] < 0) return false;
    memset(inputs, 0, (size_t)encoder->dense_width * sizeof *inputs);
    write_embedding(&(Binding){encoder, names.column, .scratch = &names}, label, 1, inputs);
    return true;
}

const Encoding EMBEDDING_ENCODING = {
    {"embedding",
     TABLE(BACKBONE_FIELD(REQUIRED),
           {FIELD(EncodingSpec, norm), "10", "The length that each vector is given.", BETWEEN(1e-3, 1e3)}),
     "The vector that a pretrained model gives a text or a picture."},
    .suits = may_be_embedded,
    .summarise = summarise_nothing,
    .merge = merge_nothing,
    .finish = finish_embedding,
    .open = open_embedding,
    .bind = bind_embedding,
    .write_dense = write_embedding,
    .name_input = name_dimension,
};

void features_take_backbones(const Features *features, Backbones backbones) {
    for (Encoder *encoder = features->encoders; encoder < features->encoders + features->encoder_count; encoder++) {
        if (encoder->encoding != &EMBEDDING_ENCODING) continue;
        const Backbone *backbone = backbones_find(backbones, encoder->settings->from);
        if (backbone && backbone->width == encoder->dense_width) encoder->backbone = backbone;
    }
}

bool prepared_has_backbone_for(const Prepared *prepared, const char *column) {
    const EncodingSpec *given = spec_encoding(&prepared->spec, column);
    BackboneUses uses = prepared_backbone_uses(prepared);
    for (int64_t i = 0; i < uses.count; i++)
        if (text_equals(uses.items[i].column, column)) return true;
    return given && given->encoding == &EMBEDDING_ENCODING;
}

const Backbone *prepared_find_backbone(const Prepared *prepared, const Column *column, const EncodingSpec *settings,
                                       json_t *mistakes) {
    Pointer pointer = pointer_to_member(pointer_to_member("/preprocessing/columns", column->name).text, "from");
    const Backbone *backbone = prepared->backbones ? backbones_find(prepared->backbones->all, settings->from) : NULL;
    bool is_embedding = settings->encoding == &EMBEDDING_ENCODING;
    if (!backbone)
        mistake_add(mistakes, pointer.text, "must name a pretrained model");
    else if (backbone_reads_pictures(backbone) ? !column_holds_pictures(column) : !column_has_words(column))
        mistake_add(mistakes, pointer.text, "takes %s, which \"%.200s\" does not hold",
                    backbone_reads_pictures(backbone) ? "pictures of bytes, channels last" : "texts", column->name);
    else if (is_embedding && (prepared->is_sharded || spec_ranks(&prepared->spec) > 1 || prepared->kind == DATA_SERIES))
        mistake_add(mistakes, pointer.text, "embeds no rows for a forecast, or for a federated or distributed job");
    else
        return backbone;
    return NULL;
}

double embedding_flops(const Features *features) {
    enum { USUAL_TOKENS = 32 };
    double flops = 0;
    for (int i = 0; i < features->encoder_count; i++) {
        const Backbone *backbone = features->encoders[i].backbone;
        if (backbone) flops += backbone->flops_per_step * (backbone_reads_pictures(backbone) ? 1 : USUAL_TOKENS);
    }
    return flops;
}
