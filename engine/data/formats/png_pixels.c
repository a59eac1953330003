#include "engine/data/formats/png_pixels.h"

#include "engine/base/buffer.h"
#include "engine/base/memory.h"

#include <endian.h>
#include <libdeflate.h>

/* A chunk is its length, its type, its data and a CRC of those two. */
enum { FIELD_BYTES = 4, CHUNK_OVERHEAD = 3 * FIELD_BYTES, LANES = 8 };

typedef enum { FILTER_NONE, FILTER_SUB, FILTER_UP, FILTER_AVERAGE, FILTER_PAETH } Filter;

/* The samples of a pixel, and of whatever follows it. */
typedef int16_t Samples __attribute__((vector_size(2 * LANES)));
typedef uint8_t SampleBytes __attribute__((vector_size(LANES)));

static uint32_t field_at(const char *bytes) {
    uint32_t field;
    memcpy(&field, bytes, sizeof field);
    return be32toh(field);
}

static bool join_data_chunks(Span rest, Buffer *data) {
    while (rest.length >= CHUNK_OVERHEAD && span_starts_with(span_after(rest, FIELD_BYTES), SPAN("IDAT"))) {
        int64_t length = field_at(rest.bytes);
        if (length > rest.length - CHUNK_OVERHEAD) return false;
        const char *type = rest.bytes + FIELD_BYTES, *bytes = type + FIELD_BYTES;
        if (libdeflate_crc32(0, type, (size_t)(FIELD_BYTES + length)) != field_at(bytes + length)) return false;
        buffer_append(data, bytes, (size_t)length);
        rest = span_after(rest, CHUNK_OVERHEAD + length);
    }
    return !data->overflowed;
}

static bool inflate_chunks(Span chunks, uint8_t *filtered, size_t length) {
    SCOPED_BUFFER data = {.limit = SIZE_HUGE};
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_whole = inflater && join_data_chunks(chunks, &data) &&
                    libdeflate_zlib_decompress(inflater, buffer_text(&data), data.length, filtered, length, NULL) ==
                        LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return is_whole;
}

static inline Samples load(const uint8_t *bytes) {
    typedef uint64_t Words __attribute__((vector_size(2 * LANES)));
    typedef uint8_t Bytes __attribute__((vector_size(2 * LANES)));
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    Bytes low = (Bytes)(Words){word}, zeros = {0};
    return (Samples)__builtin_shufflevector(low, zeros, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

static inline Samples size_of(Samples difference) {
    Samples sign = difference >> 15;
    return (difference ^ sign) - sign;
}

static inline Samples choose(Samples condition, Samples chosen, Samples other) {
    return (chosen & condition) | (other & ~condition);
}

/* Whichever of the three is nearest to left + above − corner. */
static inline Samples paeth(Samples left, Samples above, Samples corner) {
    Samples from_left = size_of(above - corner), from_above = size_of(left - corner);
    Samples from_corner = size_of(above - corner + left - corner);
    return choose((from_left > from_above) | (from_left > from_corner), choose(from_above > from_corner, corner, above),
                  left);
}

/* It reads and writes up to LANES bytes past the end of each row. */
static void unfilter_by_pixels(Filter filter, const uint8_t *from, const uint8_t *upper, uint8_t *to, int64_t length,
                               int channels) {
    Samples left = {0}, corner = {0};
    for (int64_t at = 0; at < length; at += channels) {
        Samples above = load(upper + at), predicted = left;
        if (filter == FILTER_AVERAGE) predicted = (left + above) >> 1;
        if (filter == FILTER_PAETH) predicted = paeth(left, above, corner);
        left = (load(from + at) + predicted) & UINT8_MAX;
        corner = above;
        SampleBytes bytes = __builtin_convertvector(left, SampleBytes);
        memcpy(to + at, &bytes, sizeof bytes);
    }
}

static bool unfilter(Filter filter, const uint8_t *from, const uint8_t *upper, uint8_t *to, int64_t length,
                     int channels) {
    if (filter == FILTER_NONE) {
        memmove(to, from, (size_t)length);
    } else if (filter == FILTER_UP) {
#pragma omp simd
        for (int64_t i = 0; i < length; i++)
            to[i] = (uint8_t)(from[i] + upper[i]);
    } else {
        unfilter_by_pixels(filter, from, upper, to, length, channels);
    }
    return filter <= FILTER_PAETH;
}

/* One block holds a row of zeros and then the pixels. The filtered rows, each after the number of its filter, start a
 * row further on, so that no pixel overwrites one that is still to be read. */
uint8_t *png_pixels_read(Span chunks, int height, int width, int channels, Arena *arena) {
    int64_t length = (int64_t)width * channels, lead = 2 * length + LANES, filtered_length = height * (length + 1);
    uint8_t *block = arena_try_alloc(arena, lead + filtered_length + LANES, 1, &(Error){0});
    if (!block || !inflate_chunks(chunks, block + lead, (size_t)filtered_length)) return NULL;
    for (int y = 0; y < height; y++) {
        const uint8_t *row = block + lead + y * (length + 1);
        if (!unfilter(row[0], row + 1, block + y * length, block + (y + 1) * length, length, channels)) return NULL;
    }
    return block + length;
}
