#include "engine/model/explain/words.h"

#include "engine/base/memory.h"
#include "engine/model/explain/rescale.h"
#include "engine/prepare/encoders/words.h"

enum { MOST_TRIED_WORDS = 1000, MOST_TRIED_BYTES = 8 << 20, LISTED_WORDS = 10 };

int64_t words_most_tried(int64_t text_bytes) {
    return size_min(MOST_TRIED_WORDS, MOST_TRIED_BYTES / (text_bytes + 1));
}

/* One word of the text, with the spaces before it. */
typedef struct {
    const char *start;
    size_t length;
    int64_t word; /* among those that are tried, or −1 */
} Piece;

typedef struct {
    NameMap words;
    LIST_OF(Piece) pieces;
} SplitText;

static SplitText split_text(const char *text, Arena *arena) {
    SplitText split = {0};
    int64_t most = words_most_tried((int64_t)strlen(text));
    const char *start = text;
    for (Word word; word_read(&text, &word); start = text) {
        WordText spelling = word_spell(&word);
        if (split.words.count < most) name_map_add(&split.words, arena, spelling.text, split.words.count);
        *ARENA_PUSH(arena, split.pieces.items, split.pieces.count) =
            (Piece){start, (size_t)(text - start), name_map_find(&split.words, spelling.text)};
    }
    return split;
}

/* With its NUL. */
static void append_without(Buffer *texts, const SplitText *split, int64_t word) {
    for (const Piece *piece = split->pieces.items; piece < split->pieces.items + split->pieces.count; piece++) {
        if (piece->word == word)
            buffer_append(texts, " ", 1);
        else
            buffer_append(texts, piece->start, piece->length);
    }
    buffer_append(texts, "", 1);
}

typedef struct {
    const Model *model;
    Hybrids *hybrids;
    Column *column; /* the text's, among theirs */
    SplitText split;
    Outcomes outcomes;
    double *effects; /* [word, outcome] */
    Error *error;
} Trial;

/* Runs the model on a block whose rows each lack one of these words. */
static bool try_words(const Trial *trial, RowSet words) {
    const Model *model = trial->model;
    SCOPED_BUFFER texts = {.limit = SIZE_HUGE};
    SCOPED int64_t *offsets = memory_alloc((size_t)words.count + 1, sizeof *offsets);
    SCOPED int32_t *codes = memory_alloc((size_t)trial->hybrids->capacity, sizeof *codes);
    SCOPED double *scores = memory_alloc((size_t)target_prediction_width(&model->target), sizeof *scores);
    for (int32_t i = 0; i < words.count; i++) {
        append_without(&texts, &trial->split, row_set_at(words, i));
        offsets[i + 1] = (int64_t)texts.length;
        codes[i] = i;
    }
    Column whole = *trial->column;
    trial->column->texts = (TextList){words.count, offsets, texts.bytes};
    trial->column->codes = codes;
    Inference *inference = inference_open(model, trial->hybrids->dataset, (InferenceOptions){.rows = 1}, trial->error);
    const double *outputs =
        inference ? inference_run(inference, 0, words.count, (RowSet){.count = words.count}, trial->error) : NULL;
    for (int64_t i = 0; outputs && i < words.count; i++) {
        Outcomes outcomes = trial->outcomes;
        scores_from_outputs(&model->link, outputs + i * model->link.width, scores);
        for (int64_t k = 0; k < outcomes.count; k++)
            trial->effects[row_set_at(words, i) * outcomes.count + k] =
                outcomes.numbers[k] -
                scores_explained_number(&model->target, scores, outcomes.items[k], outcomes.offset);
    }
    inference_close(inference);
    *trial->column = whole;
    return outputs != NULL;
}

/* It spends that outcome's effects. */
static json_t *list_largest(const Trial *trial, int64_t outcome) {
    double *effects = trial->effects + outcome;
    int64_t stride = trial->outcomes.count;
    json_t *list = json_array();
    while (trial->split.words.count > 0 && json_array_size(list) < LISTED_WORDS) {
        int64_t largest = 0;
        for (int64_t word = 1; word < trial->split.words.count; word++)
            if (fabs(effects[word * stride]) > fabs(effects[largest * stride])) largest = word;
        if (!isnormal(effects[largest * stride])) break;
        json_array_append_new(list, json_pack("{s:s, s:o}", "word", key_at(trial->split.words, largest), "effect",
                                              json_from_float((float)effects[largest * stride])));
        effects[largest * stride] = 0;
    }
    return list;
}

json_t *words_rank(const Model *model, Hybrids *hybrids, int column, Outcomes outcomes, Error *error) {
    SCOPED_ARENA arena = {0};
    hybrids_copy_row(hybrids, 0, OWN_CELL);
    Trial trial = {model, hybrids, &hybrids->columns[column], .outcomes = outcomes, .error = error};
    trial.split = split_text(column_text_at(trial.column, 0), &arena);
    int64_t count = trial.split.words.count;
    if (!(trial.effects = arena_try_alloc(&arena, count * outcomes.count + 1, sizeof(double), error))) return NULL;
    for (int64_t place = 1; place < size_min(count, hybrids->capacity); place++)
        hybrids_copy_row(hybrids, place, OWN_CELL);
    for (int64_t first = 0; first < count; first += hybrids->capacity)
        if (!try_words(&trial, (RowSet){NULL, first, size_min(hybrids->capacity, count - first)})) return NULL;
    json_t *lists = json_array();
    for (int64_t outcome = 0; outcome < outcomes.count; outcome++)
        json_array_append_new(lists, list_largest(&trial, outcome));
    return lists;
}
