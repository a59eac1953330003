#include "engine/data/cells/dictionary.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/cells/batcher.h"
#include "engine/data/cells/unicode.h"

#include <unistd.h>

enum {
    INFERRED_LEVELS = 250000,
    MANY_LEVELS = 1000,
    SLOTS_PER_LEVEL = 4,
    FEWEST_SLOTS = 64,
    CACHED_LEVELS = 1024,
    SLOTS_PER_CACHED_LEVEL = 16,
    RUN_CELLS = 64,
    SHORT_TEXT_BYTES = 16,
    TOP_LEVELS = 5,
    SENTENCE_WORDS = 3,
    SENTENCE_BYTES = 40,
};

/* A short text is all in its words, filled up with zeros, and is compared without a look at its bytes. */
typedef struct {
    uint64_t words[2];
    uint32_t length, hash;
} Key;

typedef struct Level {
    Key key;
    int32_t offset, tag;
} Level;

static uint64_t load(const void *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* It keeps cells from being chosen to fall in one slot. Codes are in order of appearance, and do not depend on it. */
static uint64_t secret[2];

static void draw_secret(void) {
    if (getentropy(secret, sizeof secret) != 0) abort();
}

/* Both halves of the product count. With only the low one, the next word could undo a change in a top bit. */
static inline uint64_t absorb(uint64_t hash, uint64_t first, uint64_t second) {
    unsigned __int128 product = (unsigned __int128)(first ^ secret[0]) * (second ^ secret[1] ^ hash);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline Key key_from(uint64_t hash, uint64_t first, uint64_t second, int64_t length) {
    static const uint64_t ODD = 0x9E3779B97F4A7C15;
    return (Key){{first, second}, (uint32_t)length, (uint32_t)(absorb(hash, first, second) * ODD >> 32)};
}

static Key key_of_long(Span text) {
    uint64_t hash = absorb(0, 0, (uint64_t)text.length);
    const char *last = span_end(text) - SHORT_TEXT_BYTES;
    for (const char *at = text.bytes; at < last; at += SHORT_TEXT_BYTES)
        hash = absorb(hash, load(at), load(at + 8));
    return key_from(hash, load(last), load(last + 8), text.length);
}

/* It reads past a short text's end and masks that, as a branch on the length would often be guessed wrongly. */
static inline Key key_of_padded(Span text) {
    _Static_assert((int)CELL_PADDING >= (int)SHORT_TEXT_BYTES, "an empty cell must be readable too");
    static const uint64_t MASKS[] = {UINT64_MAX, UINT64_MAX, 0, 0};
    if (text.length > SHORT_TEXT_BYTES) return key_of_long(text);
    const char *mask = (const char *)MASKS + SHORT_TEXT_BYTES - text.length;
    return key_from(0, load(text.bytes) & load(mask), load(text.bytes + 8) & load(mask + 8), text.length);
}

static Key key_of(Span text) {
    if (text.length > SHORT_TEXT_BYTES) return key_of_long(text);
    char padded[SHORT_TEXT_BYTES] = {0};
    if (text.length > 0) memcpy(padded, text.bytes, (size_t)text.length);
    return key_of_padded((Span){padded, text.length});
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
        if ((level->key.words[0] ^ key.words[0]) | (level->key.words[1] ^ key.words[1]) |
            (level->key.length ^ key.length))
            continue;
        if (text.length <= SHORT_TEXT_BYTES ||
            (level->key.hash == key.hash && span_equals(level_text(dictionary, level), text)))
            return slot;
    }
}

/* In a table that fits the cache, most of the time goes to probes that fail, so it is kept emptier. */
static bool needs_more_slots(const Dictionary *dictionary) {
    int64_t levels = dictionary->level_count;
    return (levels < CACHED_LEVELS ? SLOTS_PER_CACHED_LEVEL : SLOTS_PER_LEVEL) * levels >= dictionary->slot_count;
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
    if (needs_more_slots(dictionary)) grow(dictionary);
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
static void prefetch(const Dictionary *dictionary, const Key *keys, int count) {
    int64_t mask = dictionary->slot_count - 1;
    for (int i = 0; i < count; i++)
        __builtin_prefetch(&dictionary->slots[keys[i].hash & mask]);
    for (int i = 0; i < count; i++)
        __builtin_prefetch(&dictionary->levels[size_max(dictionary->slots[keys[i].hash & mask] - 1, 0)]);
}

static inline int repeat_run(Dictionary *dictionary, const Span *cells, const Key *keys, int count,
                             int64_t *tag_counts) {
    int32_t codes[RUN_CELLS], last_tag = 0;
    int found = 0, counted = 0;
    for (; found < count; found++) {
        int32_t code = codes[found] = *find_slot(dictionary, cells[found], keys[found]) - 1;
        int32_t tag = code < 0 ? 0 : dictionary->levels[code].tag;
        if (!tag) break;
        dictionary->counts[code]++;
        if (tag == last_tag) continue;
        tag_counts[last_tag] += found - counted;
        counted = found;
        last_tag = tag;
    }
    tag_counts[last_tag] += found - counted;
    if (found > 0) spool_append(&dictionary->builder->parts[PART_CODES], codes, found * (int64_t)sizeof *codes);
    return found;
}

/* Runs start short, as what follows a new text in its run was hashed in vain. */
int dictionary_repeat(Dictionary *dictionary, const Span *cells, int count, int64_t *tag_counts) {
    if (dictionary->level_count == 0 || dictionary->is_full) return 0;
    for (int done = 0;;) {
        Key keys[RUN_CELLS];
        int wanted = (int)size_min(size_min(done + 1, RUN_CELLS), count - done);
        for (int i = 0; i < wanted; i++)
            keys[i] = key_of_padded(cells[done + i]);
        if (dictionary->level_count > CACHED_LEVELS) prefetch(dictionary, keys, wanted);
        int found = repeat_run(dictionary, cells + done, keys, wanted, tag_counts);
        done += found;
        if (found < wanted || done == count) return done;
    }
}

int dictionary_repeat_one(Dictionary *dictionary, Span cell) {
    if (dictionary->level_count == 0 || dictionary->is_full) return 0;
    int32_t code = *find_slot(dictionary, cell, key_of(cell)) - 1;
    if (code < 0 || !dictionary->levels[code].tag) return 0;
    dictionary->counts[code]++;
    spool_append(&dictionary->builder->parts[PART_CODES], &code, sizeof code);
    return dictionary->levels[code].tag;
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
