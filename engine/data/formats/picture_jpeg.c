#include "engine/base/memory.h"
#include "engine/data/formats/jpeg_huffman.h"
#include "engine/data/formats/picture_codecs.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

enum { MOST_SCANS = 100, EXIF_MARKER = JPEG_APP0 + 1, LARGEST_DIVISOR = 8 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    Error *error;
    bool is_hurried; /* it may use jpeg_huffman.h */
} Decoder;

static _Noreturn void give_up(Decoder *decoder, const char *cause) {
    picture_refuse_damage(decoder->error, "JPEG", cause);
    longjmp(decoder->escape, 1);
}

static void on_error(j_common_ptr jpeg) {
    Decoder *decoder = jpeg->client_data;
    if (jpeg->err->msg_code == JERR_NO_BACKING_STORE)
        error_set(decoder->error, ERROR_TOO_LARGE, "picture_too_large",
                  "the progressive JPEG picture needs more than %.0f MB to decode, which is the limit for its size; "
                  "make it smaller, or save it as a baseline JPEG",
                  (double)jpeg->mem->max_memory_to_use / 1e6);
    char cause[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, cause);
    give_up(decoder, cause);
}

/* libjpeg only warns of a file that is cut short, and paints the rest grey. */
static void on_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE)) on_error(jpeg);
}

/* Each scan of a progressive picture costs a pass over all of it, and takes only a few bytes to ask for. */
static void on_progress(j_common_ptr jpeg) {
    Decoder *decoder = jpeg->client_data;
    if (decoder->jpeg.input_scan_number > MOST_SCANS) give_up(decoder, "it has too many scans");
}

static void find_orientation(jpeg_saved_marker_ptr marker, StoredPicture *picture) {
    for (; marker; marker = marker->next) {
        Span exif = {(const char *)marker->data, marker->data_length};
        if (!span_take_prefix(&exif, SPAN("Exif\0\0"))) continue;
        picture_set_orientation(picture, exif);
        return;
    }
}

/* In place. The inks are stored inverted, as Photoshop does and as other readers assume. */
static void inks_to_colours(uint8_t *pixels, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int light = pixels[4 * i + 3];
        for (int channel = 0; channel < 3; channel++)
            pixels[3 * i + channel] = (uint8_t)((pixels[4 * i + channel] * light + UINT8_MAX / 2) / UINT8_MAX);
    }
}

/* Shrinking while decoding is several times faster. */
static int choose_divisor(const StoredPicture *picture, const Picture *wanted) {
    Picture least = picture_as_stored(picture, wanted);
    if (!wanted->framing.is_prescaled) least.height = least.width = 2 * (int)size_max(wanted->height, wanted->width);
    int divisor = LARGEST_DIVISOR;
    while (divisor > 1 && (picture->height < least.height * divisor || picture->width < least.width * divisor))
        divisor /= 2;
    return divisor;
}

static bool read_pixels(Decoder *decoder, const Picture *wanted, StoredPicture *picture) {
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    picture->divisor = choose_divisor(picture, wanted);
    jpeg->scale_num = 1;
    jpeg->scale_denom = (unsigned)picture->divisor;
    jpeg_start_decompress(jpeg);
    if (decoder->is_hurried) jpeg_huffman_install(jpeg, &picture->arena);
    size_t row_bytes = (size_t)jpeg->output_width * (size_t)jpeg->output_components;
    picture->pixels = arena_try_alloc(&picture->arena, jpeg->output_height, row_bytes, decoder->error);
    if (!picture->pixels) return false;
    while (jpeg->output_scanline < jpeg->output_height)
        if (jpeg_read_scanlines(jpeg, &(JSAMPROW){picture->pixels + jpeg->output_scanline * row_bytes}, 1) == 0)
            return false;
    if (jpeg->out_color_space == JCS_CMYK)
        inks_to_colours(picture->pixels, (int64_t)jpeg->output_height * jpeg->output_width);
    return true;
}

static bool decode(Decoder *decoder, Span bytes, const Picture *wanted, StoredPicture *picture) {
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    if (setjmp(decoder->escape)) return false;
    jpeg_create_decompress(jpeg);
    jpeg->mem->max_memory_to_use = picture_memory_limit(bytes);
    jpeg->progress = &decoder->progress;
    jpeg_mem_src(jpeg, (const unsigned char *)bytes.bytes, (unsigned long)bytes.length);
    jpeg_save_markers(jpeg, EXIF_MARKER, 0xFFFF);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space == JCS_UNKNOWN) give_up(decoder, "its colours are of no known kind");
    find_orientation(jpeg->marker_list, picture);
    int channels = jpeg->num_components == 1 ? 1 : 3;
    if (!picture_set_size(picture, (int)jpeg->image_height, (int)jpeg->image_width, channels, decoder->error))
        return false;
    return !wanted || read_pixels(decoder, wanted, picture);
}

static bool attempt(Span bytes, const Picture *wanted, StoredPicture *picture, bool is_hurried, Error *error) {
    Decoder decoder = {.progress = {.progress_monitor = on_progress}, .error = error, .is_hurried = is_hurried};
    decoder.jpeg.err = jpeg_std_error(&decoder.errors);
    decoder.jpeg.client_data = &decoder;
    decoder.errors.error_exit = on_error;
    decoder.errors.emit_message = on_message;
    bool is_read = decode(&decoder, bytes, wanted, picture);
    jpeg_destroy_decompress(&decoder.jpeg);
    return is_read;
}

/* Only libjpeg's own Huffman decoder tells damage from the flaws that it can pass over. */
bool picture_read_jpeg(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error) {
    if (attempt(bytes, wanted, picture, true, error)) return true;
    arena_free(&picture->arena);
    return !error_is_set(error) && attempt(bytes, wanted, picture, false, error);
}
