/* How a folder says that its texts are tokenised, and its pictures prepared. */
#include "engine/base/memory.h"
#include "engine/data/column_schema.h"
#include "engine/data/data_limits.h"
#include "engine/prepare/tokenizers/tokenizer.h"
#include "engine/pretrained/blueprint.h"

#include <math.h>
#include <nettle/base64.h>

static const char SENTENCEPIECE_FILE[] = "sentencepiece.bpe.model";

enum { MOST_VOCABULARY_BYTES = 16 << 20 };

static json_t *sentencepiece_record(Span file) {
    size_t length = BASE64_ENCODE_RAW_LENGTH((size_t)file.length);
    SCOPED char *text = memory_alloc(length, 1);
    base64_encode_raw(text, (size_t)file.length, (const uint8_t *)file.bytes);
    return json_pack("{s:s, s:s%}", "type", "sentencepiece", "model", text, length);
}

/* From tokenizer.json's {piece: id}. NULL unless the ids count from 0. */
static json_t *join_pieces(json_t *ids) {
    size_t count = json_object_size(ids);
    SCOPED const char **pieces = memory_alloc(count + 1, sizeof *pieces);
    const char *piece;
    json_t *id;
    json_object_foreach (ids, piece, id)
        if ((size_t)json_integer_value(id) < count && !strchr(piece, '\n')) pieces[json_integer_value(id)] = piece;
    SCOPED_BUFFER lines = {.limit = MOST_VOCABULARY_BYTES};
    for (size_t i = 0; i < count; i++)
        if (!pieces[i] || !buffer_format(&lines, "%s%s", i ? "\n" : "", pieces[i])) return NULL;
    return count ? json_string(buffer_text(&lines)) : NULL;
}

/* NULL unless it is UTF-8. Windows ends its lines with a carriage return too. */
static json_t *read_pieces(Span file) {
    span_take_suffix(&file, SPAN("\n"));
    SCOPED_BUFFER lines = {.limit = MOST_VOCABULARY_BYTES};
    for (int64_t i = 0; i < file.length; i++)
        if (file.bytes[i] != '\r') buffer_append(&lines, file.bytes + i, 1);
    return lines.overflowed ? NULL : json_string(buffer_text(&lines));
}

typedef struct {
    const json_t *config;    /* tokenizer_config.json, which goes first */
    const json_t *tokenizer; /* tokenizer.json */
} TokenizerFiles;

static bool flag_of(TokenizerFiles files, const char *config_key, const char *normalizer_key, bool fallback) {
    const json_t *flag = json_object_get(files.config, config_key);
    if (!json_is_boolean(flag)) flag = json_object_get(json_object_get(files.tokenizer, "normalizer"), normalizer_key);
    return json_is_boolean(flag) ? json_is_true(flag) : fallback;
}

static const char *token_of(TokenizerFiles files, const char *key, const char *fallback) {
    const json_t *token = json_object_get(files.config, key);
    const char *text = json_is_object(token) ? json_text_at(token, "content") : json_string_value(token);
    return text ? text : fallback;
}

/* Tokens that were added to a vocabulary would be missed, and the model would get other ids than it learnt on. */
static void check_wordpiece(const Blueprint *blueprint, TokenizerFiles files, const json_t *specials) {
    const json_t *added = json_object_get(files.tokenizer, "added_tokens");
    const char *mark = json_text_at(json_object_get(files.tokenizer, "model"), "continuing_subword_prefix");
    const char *class_name = json_text_at(files.config, "tokenizer_class");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const char *token = json_text_at(json_array_get(added, i), "content");
        if (token && !json_lists_text(specials, token))
            blueprint_refuse(blueprint, "tokenizer.json adds the token \"%.60s\", and added tokens are not supported",
                             token);
    }
    if (files.tokenizer && !text_equals(mark, "##"))
        blueprint_refuse(blueprint, "tokenizer.json is not WordPiece; that is supported, and so is XLM-RoBERTa's %s",
                         SENTENCEPIECE_FILE);
    if (class_name &&
        (strstr(class_name, "Japanese") || json_is_false(json_object_get(files.config, "do_basic_tokenize"))))
        blueprint_refuse(blueprint, "this %.60s finds its words in another way than BERT's, which is not supported",
                         class_name);
}

static json_t *wordpiece_record(const Blueprint *blueprint, TokenizerFiles files, bool is_lowered_first) {
    Span listed = folder_file(blueprint->folder, "vocab.txt");
    const char *first = token_of(files, "cls_token", "[CLS]"), *last = token_of(files, "sep_token", "[SEP]");
    const char *unknown = token_of(files, "unk_token", "[UNK]"), *padding = token_of(files, "pad_token", "[PAD]");
    json_auto_t *specials =
        json_pack("[sssss]", padding, first, last, unknown, token_of(files, "mask_token", "[MASK]"));
    if (!listed.bytes && !files.tokenizer)
        blueprint_refuse(blueprint, "the folder has no tokenizer: it needs vocab.txt, tokenizer.json or %s",
                         SENTENCEPIECE_FILE);
    check_wordpiece(blueprint, files, specials);
    json_t *pieces = files.tokenizer ? join_pieces(json_object_get(json_object_get(files.tokenizer, "model"), "vocab"))
                                     : read_pieces(listed.bytes ? listed : SPAN(""));
    if (pieces && !text_starts_with(json_string_value(pieces), arena_format(blueprint->arena, "%s\n", padding)))
        blueprint_refuse(blueprint, "the vocabulary must start with its padding token, %.60s", padding);
    bool lowercases = flag_of(files, "do_lower_case", "lowercase", true);
    return json_pack("{s:s, s:o?, s:b, s:b, s:b, s:s, s:s, s:s, s:O}", "type", "wordpiece", "pieces", pieces,
                     "lowercases", lowercases || is_lowered_first, "strips_accents",
                     flag_of(files, "strip_accents", "strip_accents", lowercases), "splits_chinese",
                     flag_of(files, "tokenize_chinese_chars", "handle_chinese_chars", true), "first", first, "last",
                     last, "unknown", unknown, "specials", specials);
}

static int64_t limited(int64_t length, const json_t *settings, const char *key) {
    double limit = json_number_at(settings, key);
    return limit >= 2 && limit < (double)length ? (int64_t)limit : length;
}

void blueprint_read_texts(Blueprint *blueprint, int64_t most_tokens) {
    const Folder *folder = blueprint->folder;
    const json_t *sentence_config = folder_json(folder, "sentence_bert_config.json");
    bool is_lowered_first = json_flag_at(sentence_config, "do_lower_case");
    Span sentencepiece = folder_file(folder, SENTENCEPIECE_FILE);
    TokenizerFiles files = {folder_json(folder, "tokenizer_config.json"),
                            sentencepiece.bytes ? NULL : folder_json(folder, "tokenizer.json")};
    if (sentencepiece.length > MOST_VOCABULARY_BYTES || (sentencepiece.bytes && is_lowered_first))
        blueprint_refuse(blueprint, "%s is supported up to %d MiB, and without do_lower_case", SENTENCEPIECE_FILE,
                         MOST_VOCABULARY_BYTES >> 20);
    if (blueprint_has_failed(blueprint)) return;
    json_auto_t *record = sentencepiece.bytes ? sentencepiece_record(sentencepiece)
                                              : wordpiece_record(blueprint, files, is_lowered_first);
    const Tokenizer *tokenizer = tokenizer_open(record, blueprint->arena);
    if (!tokenizer) blueprint_refuse(blueprint, "the tokenizer's vocabulary is damaged, or lacks its special tokens");
    blueprint->id_count = tokenizer ? tokenizer->id_count : 0;
    int64_t length = json_object_get(sentence_config, "max_seq_length")
                         ? limited(most_tokens, sentence_config, "max_seq_length")
                         : limited(most_tokens, files.config, "model_max_length");
    json_object_update_new(blueprint->encoder, json_pack("{s:s, s:s, s:I, s:O}", "encoding", "subwords", "column",
                                                         "text", "length", (json_int_t)length, "tokenizer", record));
    ColumnSchema schema = column_schema_of_type(COLUMN_TEXT);
    schema.missing = ""; /* so that "NA" is a text too */
    json_object_update_new(blueprint->schema, column_schema_to_json(&schema, "text"));
}

/* What a picture goes through on its way to the network. */
typedef struct {
    double height, width, shorter_side; /* the last is 0 if it is stretched to fit, and not cropped */
    bool is_bicubic;
    double full_scale;        /* what white is rescaled to */
    const json_t *mean, *std; /* of each channel after that; NULL if they are left alone */
} Preparation;

static Preparation read_timm(const Blueprint *blueprint, const json_t *settings) {
    const json_t *size = json_object_get(settings, "input_size");
    const char *crop = json_text_at(settings, "crop_mode");
    Preparation how = {json_number_value(json_array_get(size, 1)), json_number_value(json_array_get(size, 2))};
    if (how.height != how.width || (crop && !text_equals(crop, "center")))
        blueprint_refuse(blueprint,
                         "of timm's ways to prepare a picture, only a square crop from its middle is supported");
    how.shorter_side = floor(how.height / json_number_at(settings, "crop_pct"));
    how.is_bicubic = text_equals(json_text_at(settings, "interpolation"), "bicubic");
    how.full_scale = 1;
    how.mean = json_object_get(settings, "mean");
    how.std = json_object_get(settings, "std");
    return how;
}

/* A size is a number, {height, width} or {shortest_edge}. */
static double side_of(const json_t *size, const char *key) {
    if (json_is_number(size)) return json_number_value(size);
    return json_number_at(size, json_object_get(size, key) ? key : "shortest_edge");
}

static bool is_on(const json_t *settings, const char *key) {
    return !json_is_false(json_object_get(settings, key));
}

/* ConvNeXt's processor, which ResNets use, has a `crop_pct` in place of a `crop_size`, and from some size on stretches.
 */
static void read_sizes(const Blueprint *blueprint, const json_t *settings, Preparation *how) {
    enum { LEAST_STRETCHED_SIDE = 384 };
    const json_t *size = json_object_get(settings, "size"), *crop = json_object_get(settings, "crop_size");
    bool has_share = json_is_number(json_object_get(settings, "crop_pct")), has_sides = json_object_get(size, "height");
    how->height = side_of(size, "height");
    how->width = side_of(size, "width");
    if (has_share && how->height < LEAST_STRETCHED_SIDE)
        how->shorter_side = floor(how->height / json_number_at(settings, "crop_pct"));
    if (has_share || !crop || json_is_null(crop) || !is_on(settings, "do_center_crop")) return;
    if (has_sides && !json_equal(size, crop))
        blueprint_refuse(blueprint, "preprocessor_config.json both stretches and crops, which is not supported");
    how->shorter_side = has_sides ? 0 : how->height;
    how->height = side_of(crop, "height");
    how->width = side_of(crop, "width");
}

static Preparation read_preprocessor(const Blueprint *blueprint) {
    enum { PILLOW_BILINEAR = 2, PILLOW_BICUBIC = 3 };
    const json_t *settings = folder_json(blueprint->folder, "preprocessor_config.json");
    if (!settings) blueprint_refuse(blueprint, "the folder lacks preprocessor_config.json");
    json_int_t filter = json_object_get(settings, "resample") ? json_integer_at(settings, "resample") : PILLOW_BILINEAR;
    if ((filter != PILLOW_BILINEAR && filter != PILLOW_BICUBIC) || !is_on(settings, "do_resize"))
        blueprint_refuse(blueprint,
                         "preprocessor_config.json must resize, with a resample of 2 (bilinear) or 3 (bicubic)");
    Preparation how = {.is_bicubic = filter == PILLOW_BICUBIC, .full_scale = UINT8_MAX};
    read_sizes(blueprint, settings, &how);
    double factor = json_number_at(settings, "rescale_factor");
    if (is_on(settings, "do_rescale")) how.full_scale = isnan(factor) ? 1 : UINT8_MAX * factor;
    if (!is_on(settings, "do_normalize")) return how;
    how.mean = json_object_get(settings, "image_mean");
    how.std = json_object_get(settings, "image_std");
    if (!how.mean || !how.std) blueprint_refuse(blueprint, "preprocessor_config.json lacks image_mean or image_std");
    return how;
}

/* For pixels from 0 to 1. What is no number comes out as null, which the layer refuses. */
static json_t *per_channel(const json_t *given, double fallback, double full_scale, double power) {
    json_t *list = json_array();
    for (size_t channel = 0; channel < 3; channel++) {
        const json_t *value = json_is_array(given) ? json_array_get(given, channel) : given;
        double number = json_is_number(value) ? json_number_value(value) : NAN;
        json_array_append_new(list, json_from_double(pow((given ? number : fallback) / full_scale, power)));
    }
    return list;
}

static bool is_side(double side) {
    return side >= 1 && side <= DATA_MAX_PICTURE_SIDE;
}

void blueprint_read_pictures(Blueprint *blueprint) {
    const json_t *of_timm = json_object_get(blueprint->config, "pretrained_cfg");
    Preparation how = of_timm ? read_timm(blueprint, of_timm) : read_preprocessor(blueprint);
    config_require(blueprint, "num_channels", "3");
    bool fits = how.shorter_side == 0 || (is_side(how.shorter_side) && how.shorter_side >= fmax(how.height, how.width));
    if (!is_side(how.height) || !is_side(how.width) || !fits)
        blueprint_refuse(blueprint,
                         "the folder must give its pictures sides of up to %d, and a crop that lies within them",
                         DATA_MAX_PICTURE_SIDE);
    if (blueprint_has_failed(blueprint)) return;
    ColumnSchema schema = column_schema_of_type(COLUMN_TENSOR);
    schema.element = ELEMENT_UINT8;
    schema.shape = blueprint->picture = SHAPE((int64_t)how.height, (int64_t)how.width, 3);
    schema.framing = (Framing){(int)how.shorter_side, how.is_bicubic};
    json_object_update_new(blueprint->schema, column_schema_to_json(&schema, "image"));
    json_object_update_new(blueprint->encoder,
                           json_pack("{s:s, s:s, s:o, s:o*}", "encoding", "picture", "column", "image", "shape",
                                     shape_to_json(schema.shape), "framing", framing_to_json(schema.framing)));
    blueprint_add(blueprint, "normalization", "pixel_values", "{s:o, s:o}", "mean",
                  per_channel(how.mean, 0, how.full_scale, 1), "variance", per_channel(how.std, 1, how.full_scale, 2));
}
