/* HEIC and AVIF, which are two codecs in one container. libheif turns the picture upright itself, as the container
 * says; the Exif data only repeats that. */
#include "engine/base/memory.h"
#include "engine/data/formats/library.h"
#include "engine/data/formats/picture_codecs.h"

#include <libheif/heif.h>

enum { LARGEST_TILE_SIDE = 4096 };

// clang-format off
#define HEIF_FUNCTIONS(X)                                                                                     \
    X(heif_init) X(heif_context_alloc) X(heif_context_free) X(heif_context_read_from_memory_without_copy)     \
    X(heif_context_set_maximum_image_size_limit) X(heif_context_get_primary_image_handle)                     \
    X(heif_image_handle_get_height) X(heif_image_handle_get_width) X(heif_image_handle_has_alpha_channel)     \
    X(heif_image_handle_release) X(heif_decode_image) X(heif_image_get_height) X(heif_image_get_width)        \
    X(heif_image_get_plane) X(heif_image_release) X(heif_image_handle_is_premultiplied_alpha)
// clang-format on

static void find_codecs(void);
LIBRARY_DEFINE(libheif, heif, "libheif.so.1", HEIF_FUNCTIONS, find_codecs);

static void find_codecs(void) {
    heif.heif_init(NULL);
}

static bool succeeds(struct heif_error result, Error *error) {
    return result.code == heif_error_Ok || picture_refuse_damage(error, "HEIC or AVIF", result.message);
}

static void release_image(void *image) {
    heif.heif_image_release(image);
}

static bool read_pixels(const struct heif_image_handle *handle, StoredPicture *picture, Error *error) {
    bool has_alpha = heif.heif_image_handle_has_alpha_channel(handle);
    enum heif_chroma layout = has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
    struct heif_image *image = NULL;
    if (!succeeds(heif.heif_decode_image(handle, &image, heif_colorspace_RGB, layout, NULL), error)) return false;
    arena_defer(&picture->arena, release_image, image);
    int stride;
    picture->pixels = heif.heif_image_get_plane(image, heif_channel_interleaved, &stride);
    picture->height = heif.heif_image_get_height(image, heif_channel_interleaved);
    picture->width = heif.heif_image_get_width(image, heif_channel_interleaved);
    if (!picture->pixels || picture->height < 1 || picture->width < 1)
        return picture_refuse_damage(error, "HEIC or AVIF", "it has no pixels");
    size_t row_bytes = (size_t)picture->width * (has_alpha ? 4 : 3);
    for (size_t y = 1; y < (size_t)picture->height; y++)
        memmove(picture->pixels + y * row_bytes, picture->pixels + y * (size_t)stride, row_bytes);
    if (has_alpha) picture_put_on_white(picture, heif.heif_image_handle_is_premultiplied_alpha(handle));
    return true;
}

bool picture_read_heif(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error) {
    if (!library_load(&libheif, error)) return false;
    struct heif_context *context = heif.heif_context_alloc();
    struct heif_image_handle *handle = NULL;
    bool is_read =
        succeeds(heif.heif_context_read_from_memory_without_copy(context, bytes.bytes, (size_t)bytes.length, NULL),
                 error) &&
        succeeds(heif.heif_context_get_primary_image_handle(context, &handle), error) &&
        picture_set_size(picture, heif.heif_image_handle_get_height(handle), heif.heif_image_handle_get_width(handle),
                         3, error);
    if (is_read && wanted) {
        /* A grid of tiles states its size a second time, and could ask for more there. */
        int64_t side = size_max(picture->height, picture->width);
        heif.heif_context_set_maximum_image_size_limit(context, (int)size_max(side + 1, LARGEST_TILE_SIDE));
        is_read = picture_check_memory(picture, bytes, error) && read_pixels(handle, picture, error);
    }
    if (handle) heif.heif_image_handle_release(handle);
    heif.heif_context_free(context);
    return is_read;
}
