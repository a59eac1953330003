#include "engine/data/formats/splitter.h"

#include "engine/base/memory.h"
#include "engine/data/formats/encoding.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { WINDOW = 64, READ_AHEAD = 2048 };

/* The first delimiter or line end, or else `end`. `other` is a second delimiter, or the same again. */
static const char *find_cell_end(const char *at, const char *end, char delimiter, char other) {
    while (at < end && *at != delimiter && *at != other && *at != '\n' && *at != '\r')
        at++;
    return at;
}

/* A bit for each byte of a window that is a delimiter, and for each that is a quote or a line end. */
typedef struct {
    uint64_t delimiters, stops;
} WindowBits;

static inline WindowBits mark_window(const char *at, Dialect dialect) {
    WindowBits marks = {0};
#ifdef __SSE2__
#pragma GCC unroll 4
    for (int i = 0; i < WINDOW; i += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(at + i));
        __m128i stops = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(dialect.quote)) |
                        _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\n')) | _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\r'));
        marks.delimiters |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(dialect.delimiter))) << i;
        marks.stops |= (uint64_t)_mm_movemask_epi8(stops) << i;
    }
#else
    for (int i = 0; i < WINDOW; i++) {
        marks.delimiters |= (uint64_t)(at[i] == dialect.delimiter) << i;
        marks.stops |= (uint64_t)(at[i] == dialect.quote || at[i] == '\n' || at[i] == '\r') << i;
    }
#endif
    return marks;
}

static void put_trimmed(Splitter *splitter, RawCell *cell, const char *start, const char *end) {
    Span text = span_trim_slow_path(span_between(start, end));
    *cell = (RawCell){text};
    if (text.length == end - start || text.length == 0) return;
    splitter->has_padding = true;
    cell->before = (uint16_t)(text.bytes - start);
    cell->after = (uint16_t)(end - span_end(text));
}

static inline void put_bare(Splitter *splitter, RawCell *cell, const char *start, const char *end) {
    if (start == end || ((signed char)*start > ' ' && (signed char)end[-1] > ' '))
        *cell = (RawCell){span_between(start, end)};
    else
        put_trimmed(splitter, cell, start, end);
}

/* Adds cells for as long as they have no quote, or just one at each end and no line end between those. Returns where
 * the next cell starts or, with `is_row_done`, where the row ends.
 * Finding a window's marks all at once spares each cell the wait for the end of the one before. */
static const char *split_simple_cells(Splitter *splitter, const char *start, const char *end, bool *is_row_done) {
    RawCell *cell = splitter->cells + splitter->count, *room_end = splitter->cells + splitter->capacity;
    Dialect dialect = splitter->dialect;
    int quotes = 0; /* in this cell so far */
    for (const char *window = start; end - window >= WINDOW && room_end - cell > WINDOW; window += WINDOW) {
        __builtin_prefetch(window + READ_AHEAD);
        WindowBits marks = mark_window(window, dialect);
        /* Most cells end before the window's first quote or line end, and need no other test. */
        uint64_t plain = quotes == 0 ? marks.delimiters & (marks.stops - 1) & ~marks.stops : 0;
        for (uint64_t left = plain; left; left &= left - 1) {
            const char *at = window + __builtin_ctzll(left);
            put_bare(splitter, cell++, start, at);
            start = at + 1;
        }
        for (uint64_t left = (marks.delimiters | marks.stops) & ~plain; left; left &= left - 1) {
            const char *at = window + __builtin_ctzll(left);
            bool is_stop = marks.stops & left & -left;
            bool is_last = *at == '\n' || *at == '\r';
            quotes += is_stop && !is_last;
            if (!is_last && (is_stop || (quotes == 1 && *start == dialect.quote))) continue;
            bool is_simple = quotes == 0 || (quotes == 2 && *start == dialect.quote && at[-1] == dialect.quote);
            if (quotes == 0)
                put_bare(splitter, cell++, start, at);
            else if (is_simple)
                *cell++ = (RawCell){span_between(start + 1, at - 1), .is_quoted = true};
            if (!is_simple || is_last) {
                splitter->count = (int)(cell - splitter->cells);
                *is_row_done = is_simple;
                return is_simple ? at : start;
            }
            start = at + 1;
            quotes = 0;
        }
    }
    splitter->count = (int)(cell - splitter->cells);
    return start;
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
static const char *find_closing_quote(const char *open, const char *end, RawCell *cell) {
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
    return memchr(from, '\n', (size_t)(to - from)) || memchr(from, '\r', (size_t)(to - from));
}

/* Quotes inside are doubled or, failing that, follow a backslash. Returns where the cell ends; `open` itself for a
 * quote that is just a character, as in "Weird Al" Yankovic; and NULL for one that is never closed. */
static const char *split_quoted(Splitter *splitter, const char *open, RawCell *cell) {
    const char *end = span_end(splitter->rest), *first_close = NULL;
    for (int attempt = 0; attempt < 2; attempt++) {
        *cell = (RawCell){.is_quoted = true, .has_backslashes = attempt == 1};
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
    char *output = splitter->unescaped;
    for (RawCell *cell = splitter->cells; cell < splitter->cells + splitter->count; cell++) {
        if (!cell->has_escapes) continue;
        char escaped = cell->is_quoted ? splitter->dialect.quote : splitter->dialect.delimiter;
        const char *start = output, *end = span_end(cell->text), escape = cell->has_backslashes ? '\\' : escaped;
        const char *at = cell->text.bytes;
        for (const char *found; (found = memchr(at, escape, (size_t)(end - at))); at = found + 1) {
            output = mempcpy(output, at, (size_t)(found - at));
            found += found + 1 < end && found[1] == escaped;
            *output++ = *found;
        }
        output = mempcpy(output, at, (size_t)(end - at));
        cell->text = span_between(start, output);
    }
}

static bool make_room(Splitter *splitter) {
    if (splitter->capacity - splitter->count > 2 * WINDOW) return true;
    if (splitter->count > DATA_MAX_COLUMNS) return false;
    splitter->capacity = 2 * splitter->capacity + 4 * WINDOW;
    splitter->cells = memory_resize(splitter->cells, (size_t)splitter->capacity, sizeof *splitter->cells);
    return true;
}

/* Two backslashes stand for one, and escape nothing. */
static bool ends_in_escape(const RawCell *cell, char delimiter) {
    int64_t backslashes = 0;
    while (backslashes < cell->text.length && span_end(cell->text)[-1 - backslashes] == '\\')
        backslashes++;
    return backslashes % 2 == 1 && !cell->is_quoted && *span_end(cell->text) == delimiter;
}

/* Returns whether there were any. */
static bool join_escaped_cells(Splitter *splitter) {
    RawCell *last = splitter->cells, *end = splitter->cells + splitter->count;
    for (const RawCell *cell = last + 1; cell < end; cell++) {
        if (cell->is_quoted || !ends_in_escape(last, splitter->dialect.delimiter))
            *++last = *cell;
        else
            *last = (RawCell){span_between(last->text.bytes, span_end(cell->text)), false, true, true};
    }
    splitter->count = (int)(last + 1 - splitter->cells);
    return last + 1 < end;
}

static void trim_filler(RawCell *last, char filler) {
    while (!last->is_quoted && last->text.length > 0 && span_end(last->text)[-1] == filler)
        last->text.length--;
}

static SplitResult end_row(Splitter *splitter, const char *at, bool has_escapes) {
    int64_t length = at - splitter->rest.bytes;
    if (splitter->count > DATA_MAX_COLUMNS) return SPLIT_TOO_WIDE;
    if (length > DATA_MAX_ROW_BYTES) return SPLIT_TOO_LONG;
    if (splitter->dialect.width > 0 && splitter->count > splitter->dialect.width)
        has_escapes |= join_escaped_cells(splitter);
    if (splitter->dialect.filler) trim_filler(&splitter->cells[splitter->count - 1], splitter->dialect.filler);
    splitter->length = length;
    splitter->has_escapes = has_escapes;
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
    splitter->has_padding = false;
    for (splitter->count = 0;; at++) {
        if (!make_room(splitter)) return SPLIT_TOO_WIDE;
        bool is_row_done = false;
        if (delimiter != DELIMITER_SPACES) at = split_simple_cells(splitter, at, end, &is_row_done);
        if (is_row_done) return end_row(splitter, at, has_escapes);
        RawCell *cell = &splitter->cells[splitter->count++];
        const char *padded = at, *start = at = skip_blanks(at, end, delimiter);
        if (at < end && *at == quote && quote != QUOTE_NONE) at = split_quoted(splitter, start, cell);
        if (!at) {
            splitter->line = splitter->next_line;
            return SPLIT_UNCLOSED_QUOTE;
        }
        if (at == start) {
            at = find_cell_end(start, end, delimiter, other);
            put_bare(splitter, cell, delimiter == DELIMITER_SPACES ? start : padded, at);
        }
        has_escapes |= cell->has_escapes;
        if (delimiter == DELIMITER_SPACES && is_line_end(skip_blanks(at, end, delimiter), end))
            at = skip_blanks(at, end, delimiter);
        if (is_line_end(at, end)) return end_row(splitter, at, has_escapes);
    }
}

static bool consists_of(Span text, const char *bytes) {
    for (int64_t i = 0; i < text.length; i++)
        if (!text.bytes[i] || !strchr(bytes, text.bytes[i])) return false;
    return true;
}

int cells_extent_slow_path(const RawCell *cells, int count) {
    int extent = count;
    for (; extent > 0; extent--) {
        Span text = cells[extent - 1].text;
        if (text.length > 0 && ((text.bytes[0] != '\n' && text.bytes[0] != '\r') || span_trim(text).length > 0)) break;
    }
    /* A table of tokens may have a row of a comma and its tag, which is a comma too. */
    bool is_filler = extent < count;
    for (int i = 0; i < extent; i++) {
        if (cells[i].is_quoted ? cells[i].text.length > 0 : !consists_of(cells[i].text, ",;")) return extent;
        is_filler |= cells[i].text.length != 1;
    }
    return is_filler ? 0 : extent;
}

void splitter_free(Splitter *splitter) {
    free(splitter->cells);
    free(splitter->unescaped);
}
