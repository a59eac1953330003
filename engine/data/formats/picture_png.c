/* Not through libpng's simplified API, which applies a file's gamma and, in some builds, scrambles interlaced pictures
 * of 16 bits. */
#include "engine/base/memory.h"
#include "engine/data/formats/picture_codecs.h"
#include "engine/data/formats/png_pixels.h"

#include <png.h>

/* A file of 12 kB can hold 400 MB of pixels, so a picture with more than this is never in memory whole. */
enum { MOST_WHOLE_PIXELS = 16 << 20 };

static void on_error(png_structp png, png_const_charp cause) {
    picture_refuse_damage(png_get_error_ptr(png), "PNG", cause);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp cause) {
    (void)png, (void)cause;
}

static void on_read(png_structp png, png_bytep bytes, size_t length) {
    Span *rest = png_get_io_ptr(png);
    if (length > (size_t)rest->length) png_error(png, "it has been cut short");
    memcpy(bytes, rest->bytes, length);
    *rest = span_after(*rest, (int64_t)length);
}

/* From 16 bits to 8, in place. */
static void scale_row(png_structp png, png_row_infop row, png_bytep bytes) {
    StoredPicture *picture = png_get_user_transform_ptr(png);
    const uint8_t *from = bytes;
    for (png_uint_32 x = 0; x < row->width; x++) {
        for (int channel = 0; channel < row->channels; channel++, from += 2) {
            int sample = from[0] << 8 | from[1];
            *bytes++ =
                channel < picture->channels ? picture_level_of(picture, sample) : picture_scale(sample, UINT16_MAX);
        }
    }
}

static bool read_header(png_structp png, png_infop info, StoredPicture *picture, Error *error) {
    /* Texts and colour profiles are compressed, and would be unpacked for nothing. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(png, info);
    png_bytep exif;
    png_uint_32 length;
    if (png_get_eXIf_1(png, info, &length, &exif)) picture_set_orientation(picture, (Span){(const char *)exif, length});
    picture->is_deep = png_get_bit_depth(png, info) == 16;
    return picture_set_size(picture, (int)png_get_image_height(png, info), (int)png_get_image_width(png, info),
                            png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR ? 3 : 1, error);
}

static bool read_whole(png_structp png, png_infop info, int passes, StoredPicture *picture, Error *error) {
    png_read_update_info(png, info);
    size_t row_bytes = png_get_rowbytes(png, info);
    picture->pixels = arena_try_alloc(&picture->arena, picture->height, row_bytes, error);
    if (!picture->pixels) return false;
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < picture->height; y++)
            png_read_row(png, picture->pixels + (size_t)y * row_bytes, NULL);
    if (png_get_channels(png, info) > picture->channels) picture_put_on_white(picture, false);
    return true;
}

/* The row has alpha. A pass of an interlaced picture gives only some of its pixels, and the others count as 0. */
static void take_row(const RowResizer *resizer, const uint8_t *pixel, int pass, bool is_interlaced) {
    int channels = resizer->picture->channels;
    float *level = resizer->row;
    for (int x = 0; x < resizer->picture->width; x++, pixel += channels + 1) {
        bool is_given = !is_interlaced || PNG_COL_IN_INTERLACE_PASS(x, pass);
        for (int channel = 0; channel < channels; channel++)
            *level++ = is_given ? picture_blend_with_white(pixel[channel], pixel[channels], false) : 0;
    }
}

static bool read_resizing(png_structp png, png_infop info, int passes, const Picture *wanted, StoredPicture *picture,
                          Error *error) {
    png_set_add_alpha(png, UINT16_MAX, PNG_FILLER_AFTER);
    png_read_update_info(png, info);
    RowResizer resizer;
    uint8_t *row = arena_try_alloc(&picture->arena, 1, png_get_rowbytes(png, info), error);
    if (!row || !row_resizer_begin(&resizer, picture, wanted, error)) return false;
    for (int pass = 0; pass < passes; pass++) {
        for (int y = 0; y < picture->height; y++) {
            png_read_row(png, row, NULL);
            if (passes > 1 && !PNG_ROW_IN_INTERLACE_PASS(y, pass)) continue;
            take_row(&resizer, row, pass, passes > 1);
            row_resizer_add(&resizer, y);
        }
    }
    row_resizer_finish(&resizer);
    return true;
}

/* libpng has just read the length and the type of the first IDAT chunk. */
static bool read_common_kind(png_structp png, png_infop info, StoredPicture *picture) {
    enum { CHUNK_HEADER_BYTES = 8 };
    if (png_get_bit_depth(png, info) != 8 || png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE ||
        png_get_interlace_type(png, info) != PNG_INTERLACE_NONE || png_get_valid(png, info, PNG_INFO_tRNS))
        return false;
    Span chunks = span_after(*(const Span *)png_get_io_ptr(png), -CHUNK_HEADER_BYTES);
    int channels = png_get_channels(png, info);
    picture->pixels = png_pixels_read(chunks, picture->height, picture->width, channels, &picture->arena);
    if (!picture->pixels) arena_free(&picture->arena);
    if (picture->pixels && channels > picture->channels) picture_put_on_white(picture, false);
    return picture->pixels != NULL;
}

static bool read_pixels(png_structp png, png_infop info, const Picture *wanted, StoredPicture *picture, Error *error) {
    bool is_held_whole = (int64_t)picture->height * picture->width <= MOST_WHOLE_PIXELS;
    if (is_held_whole && read_common_kind(png, info, picture)) return true;
    png_set_expand(png);
    if (picture->is_deep) {
        png_set_read_user_transform_fn(png, scale_row);
        png_set_user_transform_info(png, picture, 8, 0);
    }
    int passes = png_set_interlace_handling(png);
    if (is_held_whole) return read_whole(png, info, passes, picture, error);
    return read_resizing(png, info, passes, wanted, picture, error);
}

static bool decode(png_structp png, png_infop info, const Picture *wanted, StoredPicture *picture, Error *error) {
    if (setjmp(png_jmpbuf(png))) return false;
    return read_header(png, info, picture, error) && (!wanted || read_pixels(png, info, wanted, picture, error));
}

bool picture_read_png(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &bytes, on_read);
    bool is_read = info ? decode(png, info, wanted, picture, error)
                        : error_set(error, ERROR_INTERNAL, "out_of_memory", "libpng could not start");
    png_destroy_read_struct(&png, &info, NULL);
    return is_read;
}
