/* Not through libpng's simplified API, which applies a file's gamma and, in some builds, scrambles interlaced pictures
 * of 16 bits. */
#include "engine/base/memory.h"
#include "engine/data/formats/picture_codecs.h"

#include <png.h>

static void on_error(png_structp png, png_const_charp cause) {
    error_set(png_get_error_ptr(png), ERROR_INVALID, "broken_picture", "the PNG picture is damaged: %s", cause);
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

/* In place. libpng would blend in linear light, which is not what browsers and Pillow show. */
static void put_on_white(const StoredPicture *picture) {
    const uint8_t *from = picture->pixels;
    uint8_t *to = picture->pixels;
    for (int64_t i = 0; i < (int64_t)picture->height * picture->width; i++, from++) {
        int alpha = from[picture->channels];
        for (int channel = 0; channel < picture->channels; channel++)
            *to++ = (uint8_t)((*from++ * alpha + UINT8_MAX * (UINT8_MAX - alpha) + UINT8_MAX / 2) / UINT8_MAX);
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
    return picture_set_size(picture, (int)png_get_image_height(png, info), (int)png_get_image_width(png, info),
                            png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR ? 3 : 1, error);
}

static bool read_pixels(png_structp png, png_infop info, StoredPicture *picture, Error *error) {
    png_set_expand(png);
    png_set_scale_16(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    size_t row_bytes = png_get_rowbytes(png, info);
    picture->pixels = memory_try_alloc(picture->height, row_bytes, error);
    if (!picture->pixels) return false;
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < picture->height; y++)
            png_read_row(png, picture->pixels + (size_t)y * row_bytes, NULL);
    if (png_get_channels(png, info) > picture->channels) put_on_white(picture);
    return true;
}

static bool decode(png_structp png, png_infop info, int smallest_side, StoredPicture *picture, Error *error) {
    if (setjmp(png_jmpbuf(png))) return false;
    return read_header(png, info, picture, error) && (smallest_side == 0 || read_pixels(png, info, picture, error));
}

bool picture_read_png(Span bytes, int smallest_side, StoredPicture *picture, Error *error) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &bytes, on_read);
    bool is_read = info ? decode(png, info, smallest_side, picture, error)
                        : error_set(error, ERROR_INTERNAL, "out_of_memory", "libpng could not start");
    png_destroy_read_struct(&png, &info, NULL);
    return is_read;
}
