#include "engine/data/formats/splitter.h"

#include "engine/base/memory.h"
#include "engine/data/formats/encoding.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* The first delimiter or line end, or else `end`. `other` is a second delimiter, or the same again. */
static inline const char *find_cell_end(const char *at, const char *end, char delimiter, char other) {
#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        __m128i found = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(delimiter)) | _mm_cmpeq_epi8(bytes, _mm_set1_epi8(other)) |
                        _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\n')) | _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\r'));
        int mask = _mm_movemask_epi8(found);
        if (mask) return at + __builtin_ctz((unsigned)mask);
    }
#endif
    while (at < end && *at != delimiter && *at != other && *at != '\n' && *at != '\r')
        at++;
    return at;
}

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t';
}

static bool is_line_end(const char *at, const char *end) {
    return at == end || *at == '\n' || *at == '\r';
}

static const char *skip_blanks(const char *at, const char *end, char delimiter) {
    while (at < end && is_blank(*at) && (*at != delimiter || delimiter == DELIMITER_SPACES))
        at++;
    return at;
}

/* The quote that closes the one at `open`, or NULL. */
static const char *find_closing_quote(const char *open, const char *end, Cell *cell) {
    for (const char *at = open + 1; (at = memchr(at, *open, (size_t)(end - at))); at++) {
        bool is_escaped = cell->has_backslashes ? at[-1] == '\\' : at + 1 < end && at[1] == *open;
        if (!is_escaped) return at;
        cell->has_escapes = true;
        at += !cell->has_backslashes;
    }
    return NULL;
}

/* Where the cell ends, if nothing but blanks follow its closing quote; otherwise NULL. */
static const char *end_after_quote(const char *close, const char *end, char delimiter) {
    if (delimiter == DELIMITER_SPACES) return is_line_end(close + 1, end) || is_blank(close[1]) ? close + 1 : NULL;
    const char *after = skip_blanks(close + 1, end, delimiter);
    return is_line_end(after, end) || *after == delimiter ? after : NULL;
}

static bool has_line_end(const char *from, const char *to) {
    return find_cell_end(from, to, '\n', '\n') != to;
}

/* Quotes inside are doubled or, failing that, follow a backslash. Returns where the cell ends; `open` itself for a
 * quote that is just a character, as in "Weird Al" Yankovic; and NULL for one that is never closed. */
static const char *split_quoted(Splitter *splitter, const char *open, Cell *cell) {
    const char *end = span_end(splitter->rest), *first_close = NULL;
    for (int attempt = 0; attempt < 2; attempt++) {
        *cell = (Cell){.is_quoted = true, .has_backslashes = attempt == 1};
        const char *close = find_closing_quote(open, end, cell);
        const char *after = close ? end_after_quote(close, end, splitter->dialect.delimiter) : NULL;
        if (attempt == 0) first_close = close;
        if (!after) continue;
        cell->text = span_between(open + 1, close);
        if (has_line_end(open, close)) splitter->next_line += line_number_at(cell->text, close) - 1;
        return after;
    }
    return first_close && !has_line_end(open, first_close) ? open : NULL;
}

/* The cells of a row can be no longer than the row, so one reservation keeps them all in place. */
static void unescape_cells(Splitter *splitter, int64_t row_length) {
    if (row_length > splitter->unescaped_capacity) {
        splitter->unescaped_capacity = 2 * row_length;
        splitter->unescaped = memory_resize(splitter->unescaped, (size_t)splitter->unescaped_capacity, 1);
    }
    char *output = splitter->unescaped, quote = splitter->dialect.quote;
    for (Cell *cell = splitter->cells; cell < splitter->cells + splitter->count; cell++) {
        if (!cell->has_escapes) continue;
        const char *start = output, *end = span_end(cell->text), escape = cell->has_backslashes ? '\\' : quote;
        for (const char *at = cell->text.bytes; at < end; at++) {
            at += *at == escape && at + 1 < end && at[1] == quote;
            *output++ = *at;
        }
        cell->text = span_between(start, output);
    }
}

static bool make_room(Splitter *splitter) {
    if (splitter->count > DATA_MAX_COLUMNS) return false;
    splitter->capacity = (int)size_min(2 * splitter->capacity + 16, DATA_MAX_COLUMNS + 1);
    splitter->cells = memory_resize(splitter->cells, (size_t)splitter->capacity, sizeof *splitter->cells);
    return true;
}

static SplitResult end_row(Splitter *splitter, const char *at, bool has_escapes) {
    int64_t length = at - splitter->rest.bytes;
    if (length > DATA_MAX_ROW_BYTES) return SPLIT_TOO_LONG;
    if (has_escapes) unescape_cells(splitter, length);
    splitter->rest = span_after(splitter->rest, length);
    span_take_prefix(&splitter->rest, SPAN("\r"));
    span_take_prefix(&splitter->rest, SPAN("\n"));
    splitter->next_line++;
    return SPLIT_ROW;
}

SplitResult splitter_next(Splitter *splitter) {
    if (splitter->rest.length == 0) return SPLIT_END;
    const char *at = splitter->rest.bytes, *end = span_end(splitter->rest);
    char delimiter = splitter->dialect.delimiter, quote = splitter->dialect.quote;
    char other = delimiter == DELIMITER_SPACES ? '\t' : delimiter;
    bool has_escapes = false;
    splitter->line = splitter->next_line;
    for (splitter->count = 0;; at++) {
        if (splitter->count == splitter->capacity && !make_room(splitter)) return SPLIT_TOO_WIDE;
        Cell *cell = &splitter->cells[splitter->count++];
        const char *start = at = skip_blanks(at, end, delimiter);
        if (at < end && *at == quote && quote != QUOTE_NONE) at = split_quoted(splitter, start, cell);
        if (!at) {
            splitter->line = splitter->next_line;
            return SPLIT_UNCLOSED_QUOTE;
        }
        if (at == start) {
            at = find_cell_end(start, end, delimiter, other);
            *cell = (Cell){.text = span_trim(span_between(start, at))};
        }
        has_escapes |= cell->has_escapes;
        if (delimiter == DELIMITER_SPACES && is_line_end(skip_blanks(at, end, delimiter), end))
            at = skip_blanks(at, end, delimiter);
        if (is_line_end(at, end)) return end_row(splitter, at, has_escapes);
    }
}

void splitter_free(Splitter *splitter) {
    free(splitter->cells);
    free(splitter->unescaped);
}
