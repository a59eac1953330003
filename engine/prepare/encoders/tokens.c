/* A text as the ids of its first words, for an embedding. */
#include "engine/base/memory.h"
#include "engine/prepare/encoders/encoder.h"
#include "engine/prepare/encoders/words.h"

enum { PADDING_ID, UNKNOWN_ID, FIRST_WORD_ID };
enum { MOST_LENGTH = 1 << 16, MOST_USUAL_LENGTH = 256, MOST_FITTED_WORDS = 4 << 20 };
static const double SHARE_THAT_FITS = 0.95;

static const Field FIELDS[] = {
    {FIELD(EncodingSpec, length), NULL,
     "Longer texts are cut, and shorter ones padded with 0. By default 95% of the training texts fit, up to 256 words.",
     BETWEEN(1, MOST_LENGTH)},
    {0},
};

void tokens_settle_length(EncodingSpec *settings, ColumnRows training, const RemoteShards *remote) {
    if (settings->length.is_set) return;
    double rows_by_length[MOST_USUAL_LENGTH + 1] = {0}, texts = 0;
    for (int64_t i = 0; i < training.rows.count; i++) {
        const char *text = column_text_at(training.column, row_set_at(training.rows, i));
        int length = 0;
        for (Word word; length < MOST_USUAL_LENGTH && word_read(&text, &word);)
            length++;
        rows_by_length[length]++;
    }
    remote_sum(remote, "counts", rows_by_length, MOST_USUAL_LENGTH + 1);
    for (int length = 1; length <= MOST_USUAL_LENGTH; length++)
        texts += rows_by_length[length];
    int64_t length = 1;
    for (double fitted = rows_by_length[1]; fitted < SHARE_THAT_FITS * texts && length < MOST_USUAL_LENGTH;)
        fitted += rows_by_length[++length];
    settings->length = some_integer(length);
}

static void settle(EncodingSpec *settings, ColumnRows training, bool scales, Arena *arena) {
    (void)scales, (void)arena;
    tokens_settle_length(settings, training, NULL);
}

/* Counts only the words that the model will read. Much text is sampled evenly. */
static void *summarise(Fitting fitting, ColumnRows training) {
    NameMap *counts = ARENA_NEW(fitting.arena, NameMap);
    int64_t length = fitting.settings->length.value;
    for (int64_t i = 0; i < training.rows.count; i += 1 + training.rows.count * length / MOST_FITTED_WORDS) {
        const char *text = column_text_at(training.column, row_set_at(training.rows, i));
        Word word;
        for (int64_t place = 0; place < length && word_read(&text, &word); place++)
            ++*name_map_slot(counts, fitting.arena, word_spell(&word).text);
    }
    return counts;
}

/* One row may have a word many times, so what may be shared goes by a count of rows. */
static void pool(Fitting fitting, void *summary, ColumnRows training, const SpreadSums *spread) {
    (void)spread;
    NameMap rows = {0}, last_rows = {0};
    int64_t length = fitting.settings->length.value;
    for (int64_t i = 0; i < training.rows.count; i += 1 + training.rows.count * length / MOST_FITTED_WORDS) {
        const char *text = column_text_at(training.column, row_set_at(training.rows, i));
        Word word;
        for (int64_t place = 0; place < length && word_read(&text, &word); place++) {
            int64_t *last_row = name_map_slot(&last_rows, fitting.arena, word_spell(&word).text);
            *name_map_slot(&rows, fitting.arena, word_spell(&word).text) += *last_row != i + 1;
            *last_row = i + 1;
        }
    }
    remote_sum_counts(fitting.remote, (RemoteCounts){"words", &rows, fitting.id_count}, fitting.arena);
    *(NameMap *)summary = rows;
}

static void finish(Fitting fitting, void *summary, json_t *record) {
    const NameMap *counts = summary;
    const NameEntry *ranking = encoding_rank_counts(counts, strcmp, fitting.arena);
    json_t *words = json_array();
    for (int64_t i = 0; i < size_min(counts->count, fitting.id_count - FIRST_WORD_ID); i++)
        json_array_append_new(words, json_string(ranking[i].name));
    json_object_set_new(record, "words", words);
}

static bool open_record(Encoder *encoder, Arena *arena) {
    encoder->shape = SHAPE(encoder->settings->length.value);
    return encoder->settings->length.is_set &&
           encoder_read_vocabulary(encoder, json_object_get(encoder->record, "words"), arena);
}

static void write_dense(const Binding *binding, int64_t first, int64_t count, double *inputs) {
    const Encoder *encoder = binding->encoder;
    for (int64_t row = 0; row < count; row++, inputs += encoder->dense_width) {
        const char *text = column_text_at(binding->column, first + row);
        Word word;
        for (int64_t place = 0; place < encoder->dense_width && word_read(&text, &word); place++) {
            int64_t index = name_map_find(&encoder->vocabulary, word_spell(&word).text);
            inputs[place] = (double)(index >= 0 ? FIRST_WORD_ID + index : UNKNOWN_ID);
        }
    }
}

int64_t tokens_id_count(const Encoder *encoder) {
    return FIRST_WORD_ID + encoder->vocabulary.count;
}

const Encoding TOKENS_ENCODING = {
    {"tokens", FIELDS, "Word ids for an embedding: 0 pads, 1 is unknown, and the commonest words fill its input_dim."},
    .suits = column_has_words,
    .settle = settle,
    .summarise = summarise,
    .merge = encoding_merge_counts,
    .pool = pool,
    .finish = finish,
    .open = open_record,
    .write_dense = write_dense,
};
