#include "engine/data/cells/word_numerals.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

enum { LANES = 4, WORD = 8 };

/* A lane for each cell. A comparison gives -1 where it holds. */
typedef int64_t Int64x4 __attribute__((vector_size(32)));
typedef uint64_t UInt64x4 __attribute__((vector_size(32)));
typedef uint8_t UInt8x32 __attribute__((vector_size(32)));

typedef struct {
    UInt64x4 word; /* each digit is its value, and the last is in the top byte */
    Int64x4 length, is_negative, starts_with_zero, fraction_digits;
} Numerals;

typedef struct {
    Int64x4 fractions, ambiguous, endings, digit_cells, padded, bits, digit_counts;
} VectorCounts;

static const uint64_t EACH_BYTE = 0x0101010101010101;

AVX2 static inline bool is_any(Int64x4 lanes) {
    return !_mm256_testz_si256((__m256i)lanes, (__m256i)lanes);
}

static inline uint64_t load_word(const char *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

AVX2 static inline UInt64x4 load_words(const Span *cells, int skipped) {
    return (UInt64x4){load_word(cells[0].bytes + skipped), load_word(cells[1].bytes + skipped),
                      load_word(cells[2].bytes + skipped), load_word(cells[3].bytes + skipped)};
}

AVX2 static inline bool load_numerals(const Span *cells, Numerals *numerals) {
    UInt64x4 whole = load_words(cells, 0);
    Int64x4 is_negative = (whole & 0xFF) == '-';
    Int64x4 length = (Int64x4){cells[0].length, cells[1].length, cells[2].length, cells[3].length} + is_negative;
    if (is_any((length < 1) | (length > WORD))) return false;
    UInt64x4 word =
        ((load_words(cells, 1) & (UInt64x4)is_negative) | (whole & ~(UInt64x4)is_negative)) ^ '0' * EACH_BYTE;
    *numerals = (Numerals){word << (UInt64x4)(8 * (WORD - length)), length, is_negative, (word & 0xFF) == 0};
    return true;
}

/* False unless all bytes are digits, but for one mark with digits on both sides. */
AVX2 static inline bool squeeze_out_mark(Numerals *numerals, char mark) {
    UInt64x4 word = numerals->word, marks = (UInt64x4)((UInt8x32)word == (uint8_t)(mark ^ '0'));
    UInt64x4 unit = marks & EACH_BYTE, before = unit - 1, after = ~(before | marks);
    UInt64x4 first = (UInt64x4){1, 1, 1, 1} << (UInt64x4)(8 * (WORD - numerals->length));
    UInt64x4 faults = ((UInt64x4)((UInt8x32)word > 9) ^ marks) | (unit & (before | first)) | unit >> 56;
    numerals->word = (word & before) << ((UInt64x4)(unit != 0) & 8) | (word & after);
    numerals->fraction_digits = (Int64x4)_mm256_sad_epu8((__m256i)(after & EACH_BYTE), _mm256_setzero_si256());
    return !is_any((Int64x4)faults);
}

/* Of the low half of each lane, which becomes the low bits of 2 to the 52. */
AVX2 static inline __m256d to_doubles(__m256i integers) {
    __m256d bias = _mm256_set1_pd(0x1p52);
    return (__m256d)_mm256_blend_epi32(integers, (__m256i)bias, 0xAA) - bias;
}

/* Digits join in twos, fours and eights. Both sides of the division are exact, so it rounds correctly. */
AVX2 static inline __m256d to_values(const Numerals *numerals) {
    __m256i twos = _mm256_maddubs_epi16((__m256i)numerals->word, _mm256_set1_epi16(10 | 1 << 8));
    __m256i fours = _mm256_madd_epi16(twos, _mm256_set1_epi32(100 | 1 << 16));
    __m256i eights = _mm256_mul_epu32(fours, _mm256_set1_epi32(10000)) + _mm256_srli_epi64(fours, 32);
    __m256i powers = _mm256_setr_epi32(1, 10, 100, 1000, 10000, 100000, 1000000, 10000000);
    __m256d sizes =
        to_doubles(eights) / to_doubles(_mm256_permutevar8x32_epi32(powers, (__m256i)numerals->fraction_digits));
    return (__m256d)((UInt64x4)sizes | (UInt64x4)numerals->is_negative << 63);
}

AVX2 static inline void count_in(VectorCounts *tallies, const Numerals *numerals) {
    Int64x4 fraction = numerals->fraction_digits, length = numerals->length, last = (Int64x4)(numerals->word >> 56);
    Int64x4 is_digits = (fraction == 0) & ~numerals->is_negative;
    tallies->fractions -= fraction > 0;
    tallies->ambiguous -= (fraction == 3) & (length < WORD) & ~numerals->starts_with_zero;
    tallies->endings |= (Int64x4){1, 1, 1, 1} << (2 * fraction - (last == 0));
    tallies->digit_cells -= is_digits;
    tallies->padded -= numerals->starts_with_zero & ~numerals->is_negative & (length - fraction + (fraction > 0) > 1);
    tallies->bits -= is_digits & (length == 1) & (last < 2);
    tallies->digit_counts |= (is_digits & 1) << length;
}

AVX2 static inline int total(Int64x4 lanes) {
    return (int)(lanes[0] + lanes[1] + lanes[2] + lanes[3]);
}

AVX2 static int parse_in_fours(const Span *cells, int count, char mark, double *values, NumeralCounts *tally) {
    VectorCounts tallies = {0};
    Numerals numerals;
    int done = 0;
    for (; count - done >= LANES && load_numerals(cells + done, &numerals) && squeeze_out_mark(&numerals, mark);
         done += LANES) {
        _mm256_storeu_pd(values + done, to_values(&numerals));
        count_in(&tallies, &numerals);
    }
    if (done == 0) return 0;
    tally->fractions += total(tallies.fractions);
    tally->ambiguous += total(tallies.ambiguous);
    tally->digit_cells += total(tallies.digit_cells);
    tally->padded += total(tallies.padded);
    tally->bits += total(tallies.bits);
    for (int lane = 0; lane < LANES; lane++) {
        tally->digit_counts |= (unsigned)tallies.digit_counts[lane];
        tally->endings |= (uint64_t)tallies.endings[lane] & ~UINT64_C(3); /* those two are of whole numbers */
    }
    return done;
}

int word_numerals_parse(const Span *cells, int count, char mark, double *values, NumeralCounts *tally) {
    return __builtin_cpu_supports("avx2") ? parse_in_fours(cells, count, mark, values, tally) : 0;
}
#else
int word_numerals_parse(const Span *cells, int count, char mark, double *values, NumeralCounts *tally) {
    (void)cells, (void)count, (void)mark, (void)values, (void)tally;
    return 0;
}
#endif
