#include "engine/data/formats/picture.h"

#include "engine/base/memory.h"
#include "engine/data/formats/members.h"
#include "engine/data/formats/picture_codecs.h"

enum { ORIENTATION_TAG = 0x112, TAG_BYTES = 12, FIRST_SIDEWAYS_ORIENTATION = 5, LAST_ORIENTATION = 8 };

static bool is_png(Span bytes) {
    return span_starts_with(bytes, SPAN("\x89PNG"));
}

bool picture_matches(Span bytes) {
    return is_png(bytes) || span_starts_with(bytes, SPAN("\xFF\xD8\xFF"));
}

bool picture_name_matches(const char *name) {
    static const char *const EXTENSIONS[] = {"png", "jpg",  "jpeg", "jpe",  "jfif", "gif",
                                             "bmp", "webp", "tif",  "tiff", "heic", "avif"};
    for (size_t i = 0; i < COUNT_OF(EXTENSIONS); i++)
        if (member_has_extension(name, EXTENSIONS[i])) return true;
    return false;
}

bool picture_set_size(StoredPicture *picture, int height, int width, int channels, Error *error) {
    picture->height = height;
    picture->width = width;
    picture->channels = channels;
    if ((int64_t)height * width <= DATA_MAX_PICTURE_PIXELS) return true;
    return error_set(error, ERROR_TOO_LARGE, "picture_too_large",
                     "the picture is %d by %d pixels, more than the limit of %" PRId64 " in all", width, height,
                     DATA_MAX_PICTURE_PIXELS);
}

/* 0 past the end. */
static int64_t tiff_number(Span tiff, int64_t offset, int size) {
    int64_t number = 0;
    for (int i = 0; i < size && offset + size <= tiff.length; i++)
        number = number << 8 | (unsigned char)tiff.bytes[offset + (tiff.bytes[0] == 'M' ? i : size - 1 - i)];
    return number;
}

void picture_set_orientation(StoredPicture *picture, Span exif) {
    int64_t directory = tiff_number(exif, 4, 4), count = tiff_number(exif, directory, 2);
    for (int64_t tag = directory + 2; count-- > 0 && tag < exif.length; tag += TAG_BYTES) {
        int64_t value = tiff_number(exif, tag + 8, 2);
        if (tiff_number(exif, tag, 2) == ORIENTATION_TAG && value >= 1 && value <= LAST_ORIENTATION)
            picture->orientation = (int)value;
    }
}

static bool read_stored(Span bytes, int smallest_side, StoredPicture *picture, Error *error) {
    *picture = (StoredPicture){.orientation = 1, .shrinkage = 1};
    if (is_png(bytes)) return picture_read_png(bytes, smallest_side, picture, error);
    if (picture_matches(bytes)) return picture_read_jpeg(bytes, smallest_side, picture, error);
    error_set(error, ERROR_INVALID, "broken_picture", "the picture is neither PNG nor JPEG");
    return false;
}

static bool is_sideways(const StoredPicture *picture) {
    return picture->orientation >= FIRST_SIDEWAYS_ORIENTATION;
}

bool picture_measure(Span bytes, Picture *picture, Error *error) {
    StoredPicture stored;
    if (!read_stored(bytes, 0, &stored, error)) return false;
    *picture = is_sideways(&stored) ? (Picture){stored.width, stored.height, stored.channels}
                                    : (Picture){stored.height, stored.width, stored.channels};
    return true;
}

/* Decoded pixels in one direction. After shrinking, the last that was stored may be only partly inside the picture. */
typedef struct {
    int count;
    int64_t step;
    double start, length; /* of the picture, in pixels */
} Axis;

/* The decoded pixels, walked so that they are upright. */
typedef struct {
    const uint8_t *corner;
    Axis down, across;
    int channels;
} View;

static Axis axis_of(int side, int shrinkage, int64_t step) {
    return (Axis){(int)size_divide_up(side, shrinkage), step, 0, (double)side / shrinkage};
}

static void mirror(View *view, Axis *axis) {
    view->corner += (axis->count - 1) * axis->step;
    axis->step = -axis->step;
    axis->start = axis->count - axis->length;
}

static View view_upright(const StoredPicture *picture) {
    Axis across = axis_of(picture->width, picture->shrinkage, picture->channels);
    Axis down = axis_of(picture->height, picture->shrinkage, across.count * across.step);
    View view = is_sideways(picture) ? (View){picture->pixels, across, down, picture->channels}
                                     : (View){picture->pixels, down, across, picture->channels};
    int mirrors = (picture->orientation - 1) % 4; /* none, left to right, both, top to bottom */
    if (mirrors == 1 || mirrors == 2) mirror(&view, &view.across);
    if (mirrors >= 2) mirror(&view, &view.down);
    return view;
}

/* A triangle over the source pixels behind one new pixel: bilinear when enlarging, and wider when shrinking, so that
 * every source pixel counts. */
typedef struct {
    int first, end;
    float centre, slope;
} Filter;

static Filter filter_for(int index, const Axis *from, int to_count) {
    double scale = from->length / to_count, reach = fmax(scale, 1), centre = from->start + (index + 0.5) * scale;
    return (Filter){(int)fmax(centre - reach + 0.5, 0), (int)fmin(centre + reach + 0.5, from->count),
                    (float)(centre - 0.5), (float)(1 / reach)};
}

static float filter_weight(const Filter *filter, int index) {
    float weight = 1 - fabsf((float)index - filter->centre) * filter->slope;
    return weight > 0 ? weight : 0;
}

/* Returns the sum of the weights. */
static float blend_rows(const View *view, const Filter *filter, float *row) {
    float total = 0;
    memset(row, 0, (size_t)view->across.count * (size_t)view->channels * sizeof *row);
    for (int y = filter->first; y < filter->end; y++) {
        float weight = filter_weight(filter, y), *sum = row;
        for (int x = 0; x < view->across.count; x++)
            for (int channel = 0; channel < view->channels; channel++)
                *sum++ += weight * (float)view->corner[y * view->down.step + x * view->across.step + channel];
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
    float *row = memory_try_alloc((int64_t)view->across.count * view->channels, sizeof *row, error);
    if (!row) return false;
    uint8_t *pixel = resized->pixels;
    for (int y = 0; y < resized->height; y++) {
        Filter down = filter_for(y, &view->down, resized->height);
        float row_weight = blend_rows(view, &down, row);
        for (int x = 0; x < resized->width; x++) {
            Filter across = filter_for(x, &view->across, resized->width);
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
    StoredPicture stored;
    bool is_decoded = read_stored(bytes, (int)size_max(resized->height, resized->width), &stored, error);
    if (is_decoded) {
        View view = view_upright(&stored);
        is_decoded = resize(&view, resized, error);
    }
    free(stored.pixels);
    return is_decoded;
}
