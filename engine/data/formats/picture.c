#include "engine/data/formats/picture.h"

#include "engine/base/memory.h"
#include "engine/data/formats/members.h"
#include "engine/data/formats/picture_codecs.h"

enum { FIRST_SIDEWAYS_ORIENTATION = 5 };

static bool is_png(Span bytes) {
    return span_starts_with(bytes, SPAN("\x89PNG"));
}

bool picture_matches(Span bytes) {
    return is_png(bytes) || span_starts_with(bytes, SPAN("\xFF\xD8\xFF"));
}

bool picture_name_matches(const char *name) {
    static const char *const EXTENSIONS[] = {"png", "jpg", "jpeg", "jfif", "gif", "bmp", "webp", "tif", "tiff", "heic"};
    for (size_t i = 0; i < COUNT_OF(EXTENSIONS); i++)
        if (member_has_extension(name, EXTENSIONS[i])) return true;
    return false;
}

bool picture_check_size(int64_t height, int64_t width, Error *error) {
    if (size_multiply(height, width) <= DATA_MAX_PICTURE_PIXELS) return true;
    return error_set(error, ERROR_TOO_LARGE, "picture_too_large",
                     "the picture is %" PRId64 " by %" PRId64 " pixels, more than the limit of %" PRId64 " in all",
                     width, height, DATA_MAX_PICTURE_PIXELS);
}

static bool read_stored(Span bytes, int smallest_side, Picture *picture, int *orientation, Error *error) {
    *picture = (Picture){0};
    *orientation = 1;
    if (is_png(bytes)) return picture_read_png(bytes, smallest_side, picture, error);
    if (picture_matches(bytes)) return picture_read_jpeg(bytes, smallest_side, picture, orientation, error);
    error_set(error, ERROR_INVALID, "broken_picture", "the picture is neither PNG nor JPEG");
    return false;
}

bool picture_measure(Span bytes, Picture *picture, Error *error) {
    int orientation;
    if (!read_stored(bytes, 0, picture, &orientation, error)) return false;
    if (orientation >= FIRST_SIDEWAYS_ORIENTATION)
        *picture = (Picture){picture->width, picture->height, picture->channels, NULL};
    return true;
}

/* The stored pixels, walked so that they are upright. */
typedef struct {
    const uint8_t *corner;
    int height, width, channels;
    int64_t down, right;
} View;

static View view_upright(const Picture *picture, int orientation) {
    View view = {picture->pixels,
                 picture->height,
                 picture->width,
                 picture->channels,
                 (int64_t)picture->width * picture->channels,
                 picture->channels};
    if (orientation >= FIRST_SIDEWAYS_ORIENTATION)
        view = (View){view.corner, view.width, view.height, view.channels, view.right, view.down};
    int mirrors = (orientation - 1) % 4; /* none, left to right, both, top to bottom */
    if (mirrors == 1 || mirrors == 2) {
        view.corner += (view.width - 1) * view.right;
        view.right = -view.right;
    }
    if (mirrors >= 2) {
        view.corner += (view.height - 1) * view.down;
        view.down = -view.down;
    }
    return view;
}

/* A triangle over the source pixels behind one new pixel: bilinear when enlarging, and wider when shrinking, so that
 * every source pixel counts. */
typedef struct {
    int first, end;
    float centre, slope;
} Filter;

static Filter filter_for(int index, int from_size, int to_size) {
    double scale = (double)from_size / to_size, reach = fmax(scale, 1), centre = (index + 0.5) * scale;
    return (Filter){(int)fmax(centre - reach + 0.5, 0), (int)fmin(centre + reach + 0.5, from_size),
                    (float)(centre - 0.5), (float)(1 / reach)};
}

static float filter_weight(const Filter *filter, int index) {
    float weight = 1 - fabsf((float)index - filter->centre) * filter->slope;
    return weight > 0 ? weight : 0;
}

/* Returns the sum of the weights. */
static float blend_rows(const View *view, const Filter *filter, float *row) {
    float total = 0;
    memset(row, 0, (size_t)view->width * (size_t)view->channels * sizeof *row);
    for (int y = filter->first; y < filter->end; y++) {
        float weight = filter_weight(filter, y), *sum = row;
        for (int x = 0; x < view->width; x++)
            for (int channel = 0; channel < view->channels; channel++)
                *sum++ += weight * (float)view->corner[y * view->down + x * view->right + channel];
        total += weight;
    }
    return total;
}

static void blend_pixel(const float *row, int channels, const Filter *filter, float row_weight, float colour[3]) {
    float total = 0;

    for (int x = filter->first; x < filter->end; x++) {
        float weight = filter_weight(filter, x);
        for (int channel = 0; channel < 3; channel++)
            colour[channel] += weight * row[x * channels + (channels == 3 ? channel : 0)];
        total += weight;
    }
    for (int channel = 0; channel < 3; channel++)
        colour[channel] /= total * row_weight;
}

static bool resize(const View *view, const Picture *resized, Error *error) {
    float *row = memory_try_alloc((int64_t)view->width * view->channels, sizeof *row, error);
    if (!row) return false;
    uint8_t *pixel = resized->pixels;
    for (int y = 0; y < resized->height; y++) {
        Filter down = filter_for(y, view->height, resized->height);
        float row_weight = blend_rows(view, &down, row);
        for (int x = 0; x < resized->width; x++) {
            Filter across = filter_for(x, view->width, resized->width);
            float colour[3] = {0};
            blend_pixel(row, view->channels, &across, row_weight, colour);
            if (resized->channels == 1) colour[0] = 0.299f * colour[0] + 0.587f * colour[1] + 0.114f * colour[2];
            for (int channel = 0; channel < (resized->channels == 1 ? 1 : 3); channel++)
                *pixel++ = (uint8_t)lrintf(fminf(colour[channel], UINT8_MAX));
        }
    }
    free(row);
    return true;
}

bool picture_decode(Span bytes, const Picture *resized, Error *error) {
    Picture stored;
    int orientation;
    bool is_decoded = read_stored(bytes, (int)size_max(resized->height, resized->width), &stored, &orientation, error);
    if (is_decoded) {
        View view = view_upright(&stored, orientation);
        is_decoded = resize(&view, resized, error);
    }
    free(stored.pixels);
    return is_decoded;
}
