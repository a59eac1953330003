#include "engine/data/cells/labels.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/cells/unicode.h"

enum {
    INFERRED_LEVELS = 250000,
    MANY_LEVELS = 1000,
    SLOTS_PER_LEVEL = 4,
    TOP_LEVELS = 5,
    SENTENCE_WORDS = 3,
    SENTENCE_BYTES = 40,
};

/* A text of up to eight bytes is all in its `tail`, and is compared without a look at its bytes. */
typedef struct {
    uint64_t tail;
    uint32_t length, hash;
} Key;

typedef struct Level {
    Key key;
    int64_t offset, count;
    int tag;
} Level;

static uint64_t load(const char *bytes, size_t count) {
    uint64_t word = 0;
    memcpy(&word, bytes, count);
    return word;
}

/* The last eight bytes or fewer, in loads that may overlap but have no loop. */
static uint64_t load_tail(Span text) {
    const char *end = span_end(text);
    if (text.length >= 8) return load(end - 8, 8);
    if (text.length >= 4) return load(text.bytes, 4) << 32 ^ load(end - 4, 4);
    return text.length ? load(text.bytes, 1) << 16 ^ load(text.bytes + text.length / 2, 1) << 8 ^ load(end - 1, 1) : 0;
}

static inline Key key_of(Span text) {
    static const uint64_t ODD = 0x9E3779B97F4A7C15;
    uint64_t tail = load_tail(text), hash = (tail + (uint64_t)text.length) * ODD;
    for (int64_t at = 0; at + 8 < text.length; at += 8)
        hash = (hash ^ hash >> 32 ^ load(text.bytes + at, 8)) * ODD;
    return (Key){tail, (uint32_t)text.length, (uint32_t)(((hash ^ hash >> 32) * ODD) >> 32)};
}

static Span level_text(const Labels *labels, const Level *level) {
    return (Span){buffer_text(&labels->bytes) + level->offset, level->key.length};
}

/* The slot that holds this text, or the empty one where it belongs. */
static inline int32_t *find_slot(const Labels *labels, Span text, Key key) {
    for (int64_t at = key.hash;; at++) {
        int32_t *slot = &labels->slots[at & (labels->slot_count - 1)];
        if (*slot == 0) return slot;
        const Level *level = &labels->levels[*slot - 1];
        if (level->key.tail != key.tail || level->key.hash != key.hash || level->key.length != key.length) continue;
        if (text.length <= 8 || span_equals(level_text(labels, level), text)) return slot;
    }
}

static void grow(Labels *labels) {
    labels->bytes.limit = SIZE_HUGE;
    labels->slot_count = size_max(2 * labels->slot_count, 4 * SLOTS_PER_LEVEL);
    labels->levels =
        memory_resize(labels->levels, (size_t)labels->slot_count / SLOTS_PER_LEVEL, sizeof *labels->levels);
    free(labels->slots);
    labels->slots = memory_alloc((size_t)labels->slot_count, sizeof *labels->slots);
    for (int32_t i = 0; i < labels->level_count; i++)
        *find_slot(labels, level_text(labels, &labels->levels[i]), labels->levels[i].key) = i + 1;
}

static bool has_room(const Labels *labels) {
    if (labels->must_be_category) return labels->level_count < DATA_MAX_LEVELS && labels->memory < INT32_MAX;
    return labels->level_count < INFERRED_LEVELS && labels->memory < labels->memory_limit;
}

static int32_t store_text(Labels *labels, Span text) {
    Spool *parts = labels->draft->parts;
    int64_t offset = spool_length(&parts[PART_BYTES]);
    spool_append(&parts[PART_OFFSETS], &offset, sizeof offset);
    spool_append(&parts[PART_BYTES], text.bytes, text.length);
    spool_append(&parts[PART_BYTES], "", 1);
    return (int32_t)labels->text_count++;
}

static void remember(Labels *labels, Span text, Key key, int32_t *slot) {
    Level level = {key, .offset = (int64_t)labels->bytes.length, .count = 1};
    labels->is_full = !has_room(labels) || !buffer_append(&labels->bytes, text.bytes, (size_t)text.length);
    if (labels->is_full) return;
    labels->levels[labels->level_count++] = level;
    *slot = (int32_t)labels->level_count;
    labels->memory += text.length + (int64_t)(sizeof level + SLOTS_PER_LEVEL * sizeof *slot);
}

/* The text's level, or -1 if it is new; it is then remembered, where there is room. */
static int32_t look_up(Labels *labels, Span text) {
    if (SLOTS_PER_LEVEL * labels->level_count >= labels->slot_count) grow(labels);
    Key key = key_of(text);
    int32_t *slot = find_slot(labels, text, key), level = *slot - 1;
    if (level < 0)
        remember(labels, text, key, slot);
    else
        labels->levels[level].count++;
    return level;
}

static int32_t find_code(Labels *labels, Span text) {
    int32_t level = labels->is_full ? -1 : look_up(labels, text);
    return level >= 0 ? level : store_text(labels, text);
}

void labels_add(Labels *labels, Span text, int tag) {
    int32_t code = text.length > 0 ? find_code(labels, text) : -1;
    if (tag && code >= 0 && !labels->is_full) labels->levels[code].tag = tag;
    labels->draft->missing += code < 0;
    spool_append(&labels->draft->parts[PART_CODES], &code, sizeof code);
}

int labels_repeat(Labels *labels, Span text) {
    if (labels->level_count == 0 || labels->is_full) return 0;
    int32_t code = *find_slot(labels, text, key_of(text)) - 1;
    if (code < 0 || !labels->levels[code].tag) return 0;
    labels->levels[code].count++;
    spool_append(&labels->draft->parts[PART_CODES], &code, sizeof code);
    return labels->levels[code].tag;
}

bool labels_look_like_text(const Labels *labels) {
    int64_t cells = 0, words = 0, bytes = 0;
    for (const Level *level = labels->levels; level != labels->levels + labels->level_count; level++) {
        Span text = level_text(labels, level);
        int64_t spaces = 0;
        for (int64_t i = 1; i < text.length; i++)
            spaces += text.bytes[i] == ' ' && text.bytes[i - 1] != ' ';
        cells += level->count;
        words += level->count * (spaces + 1);
        bytes += level->count * text.length;
    }
    bool is_varied = 2 * labels->level_count > cells || labels->level_count > MANY_LEVELS;
    return is_varied && (words >= SENTENCE_WORDS * cells || bytes >= SENTENCE_BYTES * cells);
}

/* The folded texts are levels of a dictionary too, so one that it already has is a lookalike. */
void labels_report_lookalikes(const Labels *labels) {
    Labels folded = {.import = labels->import, .draft = labels->draft, .must_be_category = true};
    Buffer scratch = {.limit = SIZE_HUGE};
    for (int64_t i = 0; i < labels->level_count && !folded.is_full; i++) {
        Span text = level_text(labels, &labels->levels[i]);
        int32_t earlier = look_up(&folded, unicode_fold(text, &scratch));
        if (earlier < 0) continue;
        import_warn(labels->import, "similar_labels",
                    "column \"%s\" has labels that differ only in case or spaces, such as \"%s\" and \"%s\"; they are "
                    "kept apart",
                    labels->draft->name, span_excerpt(level_text(labels, &labels->levels[earlier])).text,
                    span_excerpt(text).text);
        break;
    }
    buffer_free(&scratch);
    labels_free(&folded);
}

/* The commonest level that comes after `previous` in the order of counts, and then of appearance. */
static const Level *next_commonest(const Labels *labels, const Level *previous) {
    const Level *best = NULL;
    for (int64_t i = 0; i < labels->level_count; i++) {
        const Level *level = &labels->levels[i];
        bool is_after =
            !previous || level->count < previous->count || (level->count == previous->count && level > previous);
        if (is_after && (!best || level->count > best->count)) best = level;
    }
    return best;
}

json_t *labels_statistics(const Labels *labels) {
    json_t *top = json_array();
    const Level *level = NULL;
    while (!labels->is_full && json_array_size(top) < TOP_LEVELS && (level = next_commonest(labels, level)))
        json_array_append_new(top, json_pack("{s:o, s:I}", "value",
                                             json_from_text(span_excerpt(level_text(labels, level)).text), "count",
                                             (json_int_t)level->count));
    return json_pack("{s:o, s:o}", "distinct", labels->is_full ? json_null() : json_integer(labels->level_count), "top",
                     top);
}

void labels_free(Labels *labels) {

    free(labels->levels);
    free(labels->slots);
    buffer_free(&labels->bytes);
    *labels = (Labels){.import = labels->import, .draft = labels->draft, .must_be_category = labels->must_be_category};
}
