#include "engine/data/cells/labels.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/cells/unicode.h"

enum {
    INFERRED_LEVELS = 250000,    /* for one column */
    DICTIONARY_BYTES = 64 << 20, /* for all of them */
    FEW_LEVELS = 1000,           /* so many always have room */
    TOP_LEVELS = 5,
    SENTENCE_WORDS = 3,
    SENTENCE_BYTES = 40,
};

typedef struct Level {
    int64_t offset, count;
    uint32_t length, hash;
    int tag;
} Level;

static uint32_t hash_text(Span text) {
    static const uint64_t ODD = 0x9E3779B97F4A7C15;
    uint64_t hash = (uint64_t)text.length, word;
    for (; text.length >= 8; text = span_after(text, 8)) {
        memcpy(&word, text.bytes, 8);
        hash = (hash ^ word) * ODD;
        hash ^= hash >> 32;
    }
    word = 0;
    for (int64_t i = 0; i < text.length; i++)
        word = word << 8 | (unsigned char)text.bytes[i];
    hash = (hash ^ word) * ODD;
    return (uint32_t)(((hash ^ hash >> 32) * ODD) >> 32);
}

static Span level_text(const Labels *labels, const Level *level) {
    return (Span){labels->bytes.bytes + level->offset, level->length};
}

/* The slot that holds this text, or the empty one where it belongs. */
static int32_t *find_slot(const Labels *labels, Span text, uint32_t hash) {
    for (int64_t at = hash;; at++) {
        int32_t *slot = &labels->slots[at & (labels->slot_count - 1)];
        if (*slot == 0) return slot;
        const Level *level = &labels->levels[*slot - 1];
        if (level->hash == hash && span_equals(level_text(labels, level), text)) return slot;
    }
}

static void grow(Labels *labels) {
    labels->bytes.limit = SIZE_HUGE;
    labels->slot_count = size_max(2 * labels->slot_count, 8);
    labels->levels = memory_resize(labels->levels, (size_t)labels->slot_count / 2, sizeof *labels->levels);
    free(labels->slots);
    labels->slots = memory_alloc((size_t)labels->slot_count, sizeof *labels->slots);
    for (int32_t i = 0; i < labels->level_count; i++)
        *find_slot(labels, level_text(labels, &labels->levels[i]), labels->levels[i].hash) = i + 1;
}

static bool has_room(const Labels *labels) {
    if (labels->must_be_category) return labels->level_count < DATA_MAX_LEVELS && labels->memory < INT32_MAX;
    bool is_small = labels->level_count < FEW_LEVELS && labels->memory < FEW_LEVELS * 100;
    return is_small || (labels->level_count < INFERRED_LEVELS && labels->import->dictionary_bytes < DICTIONARY_BYTES);
}

static int32_t store_text(Labels *labels, Span text) {
    Spool *parts = labels->draft->parts;
    int64_t offset = spool_length(&parts[PART_BYTES]);
    spool_append(&parts[PART_OFFSETS], &offset, sizeof offset);
    spool_append(&parts[PART_BYTES], text.bytes, text.length);
    spool_append(&parts[PART_BYTES], "", 1);
    return (int32_t)labels->text_count++;
}

static void remember(Labels *labels, Span text, uint32_t hash, int32_t *slot) {
    Level level = {(int64_t)labels->bytes.length, 1, (uint32_t)text.length, hash, 0};
    labels->is_full = !has_room(labels) || !buffer_append(&labels->bytes, text.bytes, (size_t)text.length);
    if (labels->is_full && labels->must_be_category)
        import_refuse_size(labels->import, "too_many_levels",
                           "column \"%s\" has too many different values for a category; pass types=%s:text",
                           labels->draft->name, labels->draft->name);
    if (labels->is_full) return;
    labels->levels[labels->level_count++] = level;
    *slot = (int32_t)labels->level_count;
    int64_t cost = text.length + (int64_t)(sizeof level + 2 * sizeof *slot);
    labels->memory += cost;
    labels->import->dictionary_bytes += cost;
}

/* The text's level, or -1 if it is new; it is then remembered, where there is room. */
static int32_t look_up(Labels *labels, Span text) {
    if (2 * labels->level_count >= labels->slot_count) grow(labels);
    uint32_t hash = hash_text(text);
    int32_t *slot = find_slot(labels, text, hash), level = *slot - 1;
    if (level < 0)
        remember(labels, text, hash, slot);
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
    int32_t code = *find_slot(labels, text, hash_text(text)) - 1;
    if (code < 0 || !labels->levels[code].tag) return 0;
    labels->levels[code].count++;
    spool_append(&labels->draft->parts[PART_CODES], &code, sizeof code);
    return labels->levels[code].tag;
}

bool labels_look_like_text(const Labels *labels) {
    if (labels->is_full) return true;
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
    bool is_varied = 2 * labels->level_count > cells || labels->level_count > FEW_LEVELS;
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
    labels->import->dictionary_bytes -= labels->memory;
    free(labels->levels);
    free(labels->slots);
    buffer_free(&labels->bytes);
    *labels = (Labels){.import = labels->import, .draft = labels->draft, .must_be_category = labels->must_be_category};
}
