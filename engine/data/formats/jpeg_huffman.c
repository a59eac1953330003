/* The terms are those of ITU-T T.81, annex F. A block is 64 coefficients in zigzag order. The first, DC, is coded as
 * its difference from the block before. Each AC symbol is a run of zeros and the size in bits of the value after them,
 * and that value follows its code. An MCU is the blocks of all components for one patch of the picture. */
#include "engine/data/formats/jpeg_huffman.h"

#include "engine/base/memory.h"

#include <endian.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jpegint.h>

/* Below FEWEST_BYTES, making the tables takes longer than they save. */
enum { LOOKED_BITS = 10, LONGEST_CODE = 16, FEWEST_BYTES = 8 << 10, LAST = DCTSIZE2 - 1 };
enum { SIXTEEN_ZEROS = 0xF0, END_OF_BLOCK = DCTSIZE2, MARKER = 0xFF, RESTART_MARKERS = 8 };
/* The most that a damaged MCU can read past the end: 32 bits for each coefficient, and a word ahead. */
enum { PADDING = D_MAX_BLOCKS_IN_MCU * DCTSIZE2 * 4 + 16 };

/* Where a coefficient goes in its block. A damaged run that leaves the block ends on the last, as in libjpeg. */
static const uint8_t NATURAL_ORDER[DCTSIZE2 + 16] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13,
    6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51, 58, 59, 52, 45, 38, 31,
    39, 46, 53, 60, 61, 54, 47, 55, 62, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63};

/* One symbol or, for skipping, as many as start in the bits that were looked at. */
typedef struct {
    uint8_t bits;    /* of its code and its value; 0 if the code is not known */
    uint8_t advance; /* in the block */
    uint8_t size;    /* of its value; of several symbols, the advance of all but the last */
    uint8_t unused;
} Step;

typedef struct {
    const JHUFF_TBL *codes; /* NULL until the steps are made */
    bool is_ac;
    Step steps[1 << LOOKED_BITS], skips[1 << LOOKED_BITS];
} HuffmanTable;

typedef struct {
    uint64_t ahead; /* the next bits, from the top */
    unsigned count; /* of those that are before `next` */
    const uint8_t *next;
} BitReader;

typedef struct {
    struct jpeg_entropy_decoder methods; /* first, as libjpeg points to it */
    HuffmanTable dc_tables[NUM_HUFF_TBLS], ac_tables[NUM_HUFF_TBLS];

    const uint8_t *source, *source_end; /* what follows the current interval, from its marker on */
    uint8_t *interval, *interval_end;   /* the bytes between two restart markers, without their stuffing */
    BitReader reader;
    unsigned mcus_left; /* in the interval */
    int restarts;
    JCOEF last_dc[MAX_COMPS_IN_SCAN];
    bool is_damaged;
} HuffmanDecoder;

static Step step_of(const HuffmanTable *table, int length, int symbol) {
    int size = symbol & 0xF, advance = table->is_ac ? (symbol >> 4) + 1 : 0;
    if (table->is_ac && size == 0 && symbol != SIXTEEN_ZEROS) advance = END_OF_BLOCK;
    return (Step){(uint8_t)(length + size), (uint8_t)advance, (uint8_t)size};
}

/* The codes of each length count up from twice the end of those one bit shorter. libjpeg has checked that they fit. */
static void make_steps(HuffmanTable *table) {
    const JHUFF_TBL *codes = table->codes;
    const UINT8 *symbol = codes->huffval;
    Step *step = table->steps;
    for (int length = 1; length <= LOOKED_BITS; length++)
        for (int i = 0; i < codes->bits[length]; i++, symbol++)
            for (int copy = 0; copy < 1 << (LOOKED_BITS - length); copy++)
                *step++ = step_of(table, length, *symbol);
}

static void make_skips(HuffmanTable *table) {
    for (unsigned looked = 0; looked < COUNT_OF(table->skips); looked++) {
        Step skip = {0};
        while (skip.bits < LOOKED_BITS && skip.advance < LAST) {
            Step step = table->steps[(looked << skip.bits) % COUNT_OF(table->steps)];
            if (step.bits == 0 || skip.bits + step.bits - step.size > LOOKED_BITS) break;
            skip = (Step){(uint8_t)(skip.bits + step.bits), (uint8_t)(skip.advance + step.advance), skip.advance};
        }
        table->skips[looked] = skip;
    }
}

static void make_table(HuffmanTable *table, const JHUFF_TBL *codes, bool is_ac) {
    if (table->codes) return;
    table->codes = codes;
    table->is_ac = is_ac;
    make_steps(table);
    if (is_ac) make_skips(table);
}

/* For the few codes that are longer than LOOKED_BITS. One that does not exist ends its block. */
static __attribute__((noinline)) Step find_long_step(HuffmanDecoder *decoder, const HuffmanTable *table,
                                                     uint64_t ahead) {
    const JHUFF_TBL *codes = table->codes;
    for (unsigned length = 1, first_code = 0, first_symbol = 0; length <= LONGEST_CODE; length++) {
        unsigned place = (unsigned)(ahead >> (64 - length)) - first_code;
        if (place < codes->bits[length]) return step_of(table, (int)length, codes->huffval[first_symbol + place]);
        first_symbol += codes->bits[length];
        first_code = 2 * (first_code + codes->bits[length]);
    }
    decoder->is_damaged = true;
    return (Step){1, END_OF_BLOCK};
}

/* Leaves at least 56 bits ahead. A step takes at most 31, so the next look-up need not wait for the next refill. */
static inline void refill(BitReader *reader) {
    uint64_t word;
    memcpy(&word, reader->next, sizeof word);
    reader->ahead |= be64toh(word) >> reader->count;
    reader->next += (63 - reader->count) / 8;
    reader->count |= 56;
}

static inline void drop_bits(BitReader *reader, unsigned count) {
    reader->ahead <<= count;
    reader->count -= count;
}

static inline Step look_up(const Step *steps, const BitReader *reader) {
    return steps[reader->ahead >> (64 - LOOKED_BITS)];
}

static inline Step find_step(HuffmanDecoder *decoder, const HuffmanTable *table, BitReader *reader) {
    Step step = look_up(table->steps, reader);
    refill(reader);
    return __builtin_expect(step.bits > 0, true) ? step : find_long_step(decoder, table, reader->ahead);
}

/* A value whose first bit is 0 is negative, and is stored as its complement. */
static inline int take_value(BitReader *reader, Step step) {
    unsigned mask = (1u << step.size) - 1, value = (unsigned)(reader->ahead >> (64 - step.bits)) & mask;
    drop_bits(reader, step.bits);
    return (int)value - (int)(mask & -(unsigned)(value <= mask / 2));
}

static inline void read_ac(HuffmanDecoder *decoder, const HuffmanTable *table, BitReader *reader, JCOEF *block) {
    for (int place = 0; place < LAST;) {
        Step step = find_step(decoder, table, reader);
        int value = take_value(reader, step);
        if (step.advance == END_OF_BLOCK) return;
        place += step.advance;
        block[NATURAL_ORDER[place]] = (JCOEF)value;
    }
}

/* A block that is full has no code for its end, so near there the symbols are taken singly. */
static inline void skip_ac(HuffmanDecoder *decoder, const HuffmanTable *table, BitReader *reader) {
    for (int place = 0; place < LAST;) {
        Step step = look_up(table->skips, reader);
        refill(reader);
        if (__builtin_expect(step.bits == 0 || place + step.size >= LAST, false))
            step = find_step(decoder, table, reader);
        drop_bits(reader, step.bits);
        place += step.advance;
    }
}

/* Copies the bytes up to the next marker. In them, each MARKER is followed by a 0. False if there is no marker. */
static bool begin_interval(HuffmanDecoder *decoder, unsigned mcus) {
    uint8_t *to = decoder->interval;
    for (;; decoder->source += 2) {
        const uint8_t *mark = memchr(decoder->source, MARKER, (size_t)(decoder->source_end - decoder->source));
        if (!mark || mark + 1 == decoder->source_end || mark[1] == MARKER) return false;
        to = mempcpy(to, decoder->source, (size_t)(mark - decoder->source));
        decoder->source = mark;
        if (mark[1] != 0) break;
        *to++ = MARKER;
    }
    decoder->interval_end = to;
    decoder->reader = (BitReader){.next = decoder->interval};
    refill(&decoder->reader);
    decoder->mcus_left = mcus;
    memset(decoder->last_dc, 0, sizeof decoder->last_dc);
    return true;
}

static bool restart(HuffmanDecoder *decoder, unsigned mcus) {
    if (decoder->source[1] != JPEG_RST0 + decoder->restarts++ % RESTART_MARKERS) return false;
    decoder->source += 2;
    return begin_interval(decoder, mcus);
}

static bool needs_ac(const jpeg_component_info *component) {
#if JPEG_LIB_VERSION >= 70
    return component->DCT_h_scaled_size > 1;
#else
    return component->DCT_scaled_size > 1;
#endif
}

/* libjpeg has zeroed the blocks. */
static boolean decode_mcu(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
    HuffmanDecoder *decoder = (HuffmanDecoder *)jpeg->entropy;
    if (jpeg->restart_interval && decoder->mcus_left == 0 && !restart(decoder, jpeg->restart_interval)) return FALSE;
    decoder->mcus_left--;
    BitReader reader = decoder->reader;
    for (int i = 0; i < jpeg->blocks_in_MCU; i++) {
        const jpeg_component_info *component = jpeg->cur_comp_info[jpeg->MCU_membership[i]];
        JCOEF *block = blocks[i][0], *dc = &decoder->last_dc[jpeg->MCU_membership[i]];
        Step step = find_step(decoder, &decoder->dc_tables[component->dc_tbl_no], &reader);
        block[0] = *dc = (JCOEF)(*dc + take_value(&reader, step));
        if (needs_ac(component))
            read_ac(decoder, &decoder->ac_tables[component->ac_tbl_no], &reader, block);
        else
            skip_ac(decoder, &decoder->ac_tables[component->ac_tbl_no], &reader);
    }
    decoder->reader = reader;
    return !decoder->is_damaged && reader.next - reader.count / 8 <= decoder->interval_end;
}

void jpeg_huffman_install(j_decompress_ptr jpeg, Arena *arena) {
    size_t length = jpeg->src->bytes_in_buffer;
    bool has_blocks = jpeg->Se == LAST; /* a lossless scan, which libjpeg-turbo 3 reads, has none */
    if (length < FEWEST_BYTES || !has_blocks || jpeg->arith_code || jpeg_has_multiple_scans(jpeg)) return;
    HuffmanDecoder *decoder = ARENA_NEW(arena, HuffmanDecoder);
    decoder->source = jpeg->src->next_input_byte;
    decoder->source_end = decoder->source + length;
    decoder->interval = arena_try_alloc(arena, (int64_t)length + PADDING, 1, &(Error){0});
    if (!decoder->interval || !begin_interval(decoder, jpeg->restart_interval)) return;
    for (int i = 0; i < jpeg->comps_in_scan; i++) {
        int dc = jpeg->cur_comp_info[i]->dc_tbl_no, ac = jpeg->cur_comp_info[i]->ac_tbl_no;
        make_table(&decoder->dc_tables[dc], jpeg->dc_huff_tbl_ptrs[dc], false);
        make_table(&decoder->ac_tables[ac], jpeg->ac_huff_tbl_ptrs[ac], true);
    }
    decoder->methods.decode_mcu = decode_mcu;
    jpeg->entropy = &decoder->methods;
}
