#include "engine/data/cells/dictionary.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/cells/unicode.h"

#include <unistd.h>

enum {
    INFERRED_LEVELS = 250000,
    MANY_LEVELS = 1000,
    SLOTS_PER_LEVEL = 4,
    FEWEST_SLOTS = 64,
    RUN_CELLS = 64,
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
    int32_t offset, tag;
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

/* It keeps cells from being chosen to fall in one slot. Codes are in order of appearance, and do not depend on it. */
static uint64_t secret[2];

static void draw_secret(void) {
    if (getentropy(secret, sizeof secret) != 0) abort();
}

/* Both halves of the product count. With only the low one, the next word could undo a change in a top bit. */
static inline uint64_t absorb(uint64_t hash, uint64_t word) {
    unsigned __int128 product = (unsigned __int128)(hash ^ secret[0]) * (word ^ secret[1]);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline Key key_of(Span text) {
    static const uint64_t ODD = 0x9E3779B97F4A7C15;
    uint64_t tail = load_tail(text), hash = absorb((uint64_t)text.length, tail);
    for (int64_t at = 0; at + 8 < text.length; at += 8)
        hash = absorb(hash, load(text.bytes + at, 8));
    return (Key){tail, (uint32_t)text.length, (uint32_t)(hash * ODD >> 32)};
}

static Span level_text(const Dictionary *dictionary, const Level *level) {
    return (Span){buffer_text(&dictionary->bytes) + level->offset, level->key.length};
}

/* The slot that holds this text, or the empty one where it belongs. */
static inline int32_t *find_slot(const Dictionary *dictionary, Span text, Key key) {
    for (int64_t at = key.hash;; at++) {
        int32_t *slot = &dictionary->slots[at & (dictionary->slot_count - 1)];
        if (*slot == 0) return slot;
        const Level *level = &dictionary->levels[*slot - 1];
        if (level->key.tail != key.tail || level->key.hash != key.hash || level->key.length != key.length) continue;
        if (text.length <= 8 || span_equals(level_text(dictionary, level), text)) return slot;
    }
}

static void grow(Dictionary *dictionary) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, draw_secret);
    dictionary->bytes.limit = SIZE_HUGE;
    dictionary->slot_count = size_max(2 * dictionary->slot_count, FEWEST_SLOTS);
    dictionary->levels =
        memory_resize(dictionary->levels, (size_t)dictionary->slot_count / SLOTS_PER_LEVEL, sizeof *dictionary->levels);
    dictionary->counts =
        memory_resize(dictionary->counts, (size_t)dictionary->slot_count / SLOTS_PER_LEVEL, sizeof *dictionary->counts);
    free(dictionary->slots);
    dictionary->slots = memory_alloc((size_t)dictionary->slot_count, sizeof *dictionary->slots);
    for (int32_t i = 0; i < dictionary->level_count; i++)
        *find_slot(dictionary, level_text(dictionary, &dictionary->levels[i]), dictionary->levels[i].key) = i + 1;
}

static bool has_room(const Dictionary *dictionary) {
    if (dictionary->must_be_category)
        return dictionary->level_count < DATA_MAX_LEVELS && dictionary->memory < INT32_MAX;
    return dictionary->level_count < INFERRED_LEVELS && dictionary->memory < dictionary->memory_limit;
}

static int32_t store_text(Dictionary *dictionary, Span text) {
    Spool *parts = dictionary->builder->parts;
    int64_t offset = spool_length(&parts[PART_BYTES]);
    spool_append(&parts[PART_OFFSETS], &offset, sizeof offset);
    spool_append(&parts[PART_BYTES], text.bytes, text.length);
    spool_append(&parts[PART_BYTES], "", 1);
    return (int32_t)dictionary->text_count++;
}

static void remember(Dictionary *dictionary, Span text, Key key, int32_t *slot) {
    Level level = {key, .offset = (int32_t)dictionary->bytes.length};
    dictionary->is_full = !has_room(dictionary) || !buffer_append(&dictionary->bytes, text.bytes, (size_t)text.length);
    if (dictionary->is_full) return;
    dictionary->counts[dictionary->level_count] = 1;
    dictionary->levels[dictionary->level_count++] = level;
    *slot = (int32_t)dictionary->level_count;
    dictionary->memory +=
        text.length + (int64_t)(sizeof level + sizeof *dictionary->counts + SLOTS_PER_LEVEL * sizeof *slot);
}

/* The text's level, or -1 if it is new; it is then remembered, where there is room. */
static int32_t look_up(Dictionary *dictionary, Span text) {
    if (SLOTS_PER_LEVEL * dictionary->level_count >= dictionary->slot_count) grow(dictionary);
    Key key = key_of(text);
    int32_t *slot = find_slot(dictionary, text, key), level = *slot - 1;
    if (level < 0)
        remember(dictionary, text, key, slot);
    else
        dictionary->counts[level]++;
    return level;
}

static int32_t find_code(Dictionary *dictionary, Span text) {
    int32_t level = dictionary->is_full ? -1 : look_up(dictionary, text);
    return level >= 0 ? level : store_text(dictionary, text);
}

void dictionary_add(Dictionary *dictionary, Span text, int tag) {
    int32_t code = text.length > 0 ? find_code(dictionary, text) : -1;
    if (tag && code >= 0 && !dictionary->is_full) dictionary->levels[code].tag = tag;
    dictionary->builder->missing += code < 0;
    spool_append(&dictionary->builder->parts[PART_CODES], &code, sizeof code);
}

/* A large dictionary is not in the cache, so the slots and then the levels of a whole run are asked for ahead. */
static int find_tagged(const Dictionary *dictionary, const Span *cells, int count, int32_t *codes) {
    Key keys[RUN_CELLS];
    int64_t mask = dictionary->slot_count - 1;
    for (int i = 0; i < count; i++) {
        keys[i] = key_of(cells[i]);
        __builtin_prefetch(&dictionary->slots[keys[i].hash & mask]);
    }
    for (int i = 0; i < count; i++)
        __builtin_prefetch(&dictionary->levels[size_max(dictionary->slots[keys[i].hash & mask] - 1, 0)]);
    for (int i = 0; i < count; i++) {
        codes[i] = *find_slot(dictionary, cells[i], keys[i]) - 1;
        if (codes[i] < 0 || !dictionary->levels[codes[i]].tag) return i;
    }
    return count;
}

/* Runs start short, as what follows a new text in its run was hashed in vain. */
int dictionary_repeat(Dictionary *dictionary, const Span *cells, int count, int64_t *tag_counts) {
    if (dictionary->level_count == 0 || dictionary->is_full) return 0;
    for (int done = 0;;) {
        int32_t codes[RUN_CELLS];
        int wanted = (int)size_min(size_min(done + 1, RUN_CELLS), count - done);
        int found = find_tagged(dictionary, cells + done, wanted, codes);
        for (int i = 0; i < found; i++) {
            dictionary->counts[codes[i]]++;
            tag_counts[dictionary->levels[codes[i]].tag]++;
        }
        if (found > 0) spool_append(&dictionary->builder->parts[PART_CODES], codes, found * (int64_t)sizeof *codes);
        done += found;
        if (found < wanted || done == count) return done;
    }
}

Span dictionary_level(const Dictionary *dictionary, int64_t index) {
    return level_text(dictionary, &dictionary->levels[index]);
}

bool dictionary_has(const Dictionary *dictionary, Span text) {
    return dictionary->level_count > 0 && *find_slot(dictionary, text, key_of(text)) != 0;
}

bool dictionary_looks_like_text(const Dictionary *dictionary) {
    int64_t cells = 0, words = 0, bytes = 0;
    for (int64_t i = 0; i < dictionary->level_count; i++) {
        cells += dictionary->counts[i];
        bytes += (int64_t)dictionary->counts[i] * dictionary->levels[i].key.length;
    }
    bool is_varied = 2 * dictionary->level_count > cells || dictionary->level_count > MANY_LEVELS;
    if (!is_varied || bytes >= SENTENCE_BYTES * cells) return is_varied;
    for (int64_t i = 0; i < dictionary->level_count && words < SENTENCE_WORDS * cells; i++)
        words += dictionary->counts[i] * unicode_count_words(dictionary_level(dictionary, i));
    return words >= SENTENCE_WORDS * cells;
}

/* The folded texts are levels of a dictionary too, so one that it already has is a lookalike. */
void dictionary_report_lookalikes(const Dictionary *dictionary) {
    Dictionary folded = {.import = dictionary->import, .builder = dictionary->builder, .must_be_category = true};
    Buffer scratch = {.limit = SIZE_HUGE};
    for (int64_t i = 0; i < dictionary->level_count && !folded.is_full; i++) {
        Span text = level_text(dictionary, &dictionary->levels[i]);
        int32_t earlier = look_up(&folded, unicode_fold(text, &scratch));
        if (earlier < 0) continue;
        import_warn(dictionary->import, "similar_labels",
                    "column \"%s\" has labels that differ only in case or spaces, such as \"%s\" and \"%s\"; a job "
                    "reads them as one, unless case tells short codes apart",
                    dictionary->builder->name, span_excerpt(level_text(dictionary, &dictionary->levels[earlier])).text,
                    span_excerpt(text).text);
        break;
    }
    buffer_free(&scratch);
    dictionary_free(&folded);
}

/* The commonest level that comes after `previous` in the order of counts, and then of appearance. -1 is none. */
static int64_t next_commonest(const Dictionary *dictionary, int64_t previous) {
    const uint32_t *counts = dictionary->counts;
    int64_t best = -1;
    for (int64_t i = 0; i < dictionary->level_count; i++) {
        bool is_after = previous < 0 || counts[i] < counts[previous] || (counts[i] == counts[previous] && i > previous);
        if (is_after && (best < 0 || counts[i] > counts[best])) best = i;
    }
    return best;
}

json_t *dictionary_statistics(const Dictionary *dictionary) {
    json_t *top = json_array();
    int64_t level = -1;
    while (!dictionary->is_full && json_array_size(top) < TOP_LEVELS &&
           (level = next_commonest(dictionary, level)) >= 0) {
        Excerpt value = span_excerpt(level_text(dictionary, &dictionary->levels[level]));
        json_array_append_new(top, json_pack("{s:o, s:I}", "value", json_from_text(value.text), "count",
                                             (json_int_t)dictionary->counts[level]));
    }
    return json_pack("{s:o, s:o}", "distinct",
                     dictionary->is_full ? json_null() : json_integer(dictionary->level_count), "top", top);
}

void dictionary_free(Dictionary *dictionary) {
    free(dictionary->levels);
    free(dictionary->counts);
    free(dictionary->slots);
    buffer_free(&dictionary->bytes);
    *dictionary = (Dictionary){
        .import = dictionary->import, .builder = dictionary->builder, .must_be_category = dictionary->must_be_category};
}
