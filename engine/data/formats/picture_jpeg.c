#include "engine/base/memory.h"
#include "engine/data/formats/picture_codecs.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

enum { MOST_SCANS = 100, EXIF_MARKER = JPEG_APP0 + 1, ORIENTATION_TAG = 0x112, TAG_BYTES = 12 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    Error *error;
} Decoder;

static _Noreturn void give_up(Decoder *decoder, const char *cause) {
    error_set(decoder->error, ERROR_INVALID, "broken_picture", "the JPEG picture is damaged: %s", cause);
    longjmp(decoder->escape, 1);
}

static void on_error(j_common_ptr jpeg) {
    char cause[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, cause);
    give_up(jpeg->client_data, cause);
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

/* 0 past the end. */
static int64_t tiff_number(Span tiff, int64_t offset, int size) {
    int64_t number = 0;
    for (int i = 0; i < size && offset + size <= tiff.length; i++)
        number = number << 8 | (unsigned char)tiff.bytes[offset + (tiff.bytes[0] == 'M' ? i : size - 1 - i)];
    return number;
}

static int find_orientation(jpeg_saved_marker_ptr marker) {
    for (; marker; marker = marker->next) {
        Span tiff = {(const char *)marker->data, marker->data_length};
        if (!span_take_prefix(&tiff, SPAN("Exif\0\0"))) continue;
        int64_t directory = tiff_number(tiff, 4, 4), count = tiff_number(tiff, directory, 2);
        for (int64_t tag = directory + 2; count-- > 0; tag += TAG_BYTES) {
            int64_t value = tiff_number(tiff, tag + 8, 2);
            if (tiff_number(tiff, tag, 2) == ORIENTATION_TAG && value >= 1 && value <= 8) return (int)value;
        }
    }
    return 1;
}

/* In place. Adobe's files, which nearly all of these are, store the inks inverted. */
static void inks_to_colours(const Picture *picture, bool is_inverted) {
    int flip = is_inverted ? 0 : UINT8_MAX;
    for (int64_t i = 0; i < (int64_t)picture->height * picture->width; i++) {
        const uint8_t *inks = &picture->pixels[4 * i];
        int light = inks[3] ^ flip;
        for (int channel = 0; channel < 3; channel++)
            picture->pixels[3 * i + channel] = (uint8_t)((inks[channel] ^ flip) * light / UINT8_MAX);
    }
}

static bool read_pixels(Decoder *decoder, int smallest_side, Picture *picture) {
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    /* Shrinking while decoding is several times faster; twice the size that is wanted leaves the filter enough. */
    while (jpeg->scale_denom < 8 &&
           size_min(picture->height, picture->width) >= 4 * (int64_t)smallest_side * jpeg->scale_denom)
        jpeg->scale_denom *= 2;
    jpeg_start_decompress(jpeg);
    picture->height = (int)jpeg->output_height;
    picture->width = (int)jpeg->output_width;
    size_t row_bytes = (size_t)picture->width * (size_t)jpeg->output_components;
    picture->pixels = memory_try_alloc(picture->height, row_bytes, decoder->error);
    if (!picture->pixels) return false;
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg, &(JSAMPROW){picture->pixels + jpeg->output_scanline * row_bytes}, 1);
    if (jpeg->out_color_space == JCS_CMYK) inks_to_colours(picture, jpeg->saw_Adobe_marker);
    return true;
}

static bool decode(Decoder *decoder, Span bytes, int smallest_side, Picture *picture, int *orientation) {
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    if (setjmp(decoder->escape)) return false;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &decoder->progress;
    jpeg_mem_src(jpeg, (const unsigned char *)bytes.bytes, (unsigned long)bytes.length);
    jpeg_save_markers(jpeg, EXIF_MARKER, 0xFFFF);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space == JCS_UNKNOWN) give_up(decoder, "its colours are of no known kind");
    *orientation = find_orientation(jpeg->marker_list);
    *picture = (Picture){(int)jpeg->image_height, (int)jpeg->image_width, jpeg->num_components == 1 ? 1 : 3, NULL};
    if (!picture_check_size(picture->height, picture->width, decoder->error)) return false;
    return smallest_side == 0 || read_pixels(decoder, smallest_side, picture);
}

bool picture_read_jpeg(Span bytes, int smallest_side, Picture *picture, int *orientation, Error *error) {
    Decoder decoder = {.progress = {.progress_monitor = on_progress}, .error = error};
    decoder.jpeg.err = jpeg_std_error(&decoder.errors);
    decoder.jpeg.client_data = &decoder;
    decoder.errors.error_exit = on_error;
    decoder.errors.emit_message = on_message;
    bool is_read = decode(&decoder, bytes, smallest_side, picture, orientation);
    jpeg_destroy_decompress(&decoder.jpeg);
    return is_read;
}
