#include "engine/base/memory.h"
#include "engine/data/formats/picture_codecs.h"

#include <png.h>

static bool refuse(png_image *image, Error *error) {
    error_set(error, ERROR_INVALID, "broken_picture", "the PNG picture is damaged: %s", image->message);
    png_image_free(image);
    return false;
}

/* In place. libpng would blend in linear light, which is not what browsers and Pillow show. */
static void put_on_white(const Picture *picture) {
    const uint8_t *from = picture->pixels;
    uint8_t *to = picture->pixels;
    for (int64_t i = 0; i < (int64_t)picture->height * picture->width; i++, from++) {
        int alpha = from[picture->channels];
        for (int channel = 0; channel < picture->channels; channel++)
            *to++ = (uint8_t)((*from++ * alpha + UINT8_MAX * (UINT8_MAX - alpha) + UINT8_MAX / 2) / UINT8_MAX);
    }
}

bool picture_read_png(Span bytes, int smallest_side, Picture *picture, Error *error) {
    png_image image = {.version = PNG_IMAGE_VERSION};
    if (!png_image_begin_read_from_memory(&image, bytes.bytes, (size_t)bytes.length)) return refuse(&image, error);
    bool has_alpha = image.format & PNG_FORMAT_FLAG_ALPHA;
    *picture = (Picture){(int)image.height, (int)image.width, image.format & PNG_FORMAT_FLAG_COLOR ? 3 : 1, NULL};
    if (picture_check_size(image.height, image.width, error) && smallest_side > 0)
        picture->pixels =
            memory_try_alloc((int64_t)image.height * image.width, (size_t)picture->channels + has_alpha, error);
    if (!picture->pixels) {
        png_image_free(&image);
        return !error_is_set(error);
    }
    image.format &= PNG_FORMAT_FLAG_COLOR | PNG_FORMAT_FLAG_ALPHA;
    image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
    if (!png_image_finish_read(&image, NULL, picture->pixels, 0, NULL)) return refuse(&image, error);
    if (has_alpha) put_on_white(picture);
    return true;
}
