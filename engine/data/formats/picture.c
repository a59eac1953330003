#include "engine/data/formats/picture.h"

#include "engine/base/memory.h"
#include "engine/data/formats/members.h"
#include "engine/data/formats/picture_codecs.h"

#include <libexif/exif-data.h>

enum { FIRST_SIDEWAYS_ORIENTATION = 5, LAST_ORIENTATION = 8, BYTES_PER_PIXEL = 4, LARGEST_WHITE_LEVEL = (1 << 30) - 1 };

typedef bool Codec(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error);

/* NULL if the bytes are no picture that we read. */
static Codec *find_codec(Span bytes) {
    static const struct {
        int offset, length;
        const char *magic;
        Codec *codec;
    } SIGNATURES[] = {
        {0, 4, "\x89PNG", picture_read_png},   {0, 3, "\xFF\xD8\xFF", picture_read_jpeg},
        {8, 7, "WEBPVP8", picture_read_webp},  {4, 7, "ftyphei", picture_read_heif},
        {4, 8, "ftypmif1", picture_read_heif}, {4, 8, "ftypavif", picture_read_heif},
        {0, 4, "II*\0", picture_read_tiff},    {0, 4, "MM\0*", picture_read_tiff},
        {0, 4, "II+\0", picture_read_tiff},    {0, 4, "MM\0+", picture_read_tiff},
    };
    for (size_t i = 0; i < COUNT_OF(SIGNATURES); i++) {
        Span rest = span_after(bytes, size_min(SIGNATURES[i].offset, bytes.length));
        if (span_starts_with(rest, (Span){SIGNATURES[i].magic, SIGNATURES[i].length})) return SIGNATURES[i].codec;
    }
    return NULL;
}

bool picture_matches(Span bytes) {
    return find_codec(bytes) != NULL;
}

bool picture_name_matches(const char *name) {
    static const char *const EXTENSIONS[] = {"png",  "jpg", "jpeg", "jpe",  "jfif", "gif", "bmp",
                                             "webp", "tif", "tiff", "heic", "heif", "hif", "avif"};
    for (size_t i = 0; i < COUNT_OF(EXTENSIONS); i++)
        if (member_has_extension(name, EXTENSIONS[i])) return true;
    return false;
}

bool picture_refuse_damage(Error *error, const char *format_name, const char *cause) {
    int first_line = (int)strcspn(cause, "\n");
    return error_set(error, ERROR_INVALID, "broken_picture", "the %s picture is damaged: %.*s", format_name, first_line,
                     cause);
}

int64_t picture_memory_limit(Span file) {
    return DATA_FREE_PICTURE_BYTES + DATA_MAX_UNPACKED_RATIO * file.length;
}

bool picture_check_memory(const StoredPicture *picture, Span file, Error *error) {
    if ((int64_t)picture->height * picture->width * BYTES_PER_PIXEL <= picture_memory_limit(file)) return true;
    return error_set(error, ERROR_TOO_LARGE, "picture_too_large",
                     "the picture needs more than %.0f MB to decode, which is the limit for its size; make it smaller, "
                     "or save it as PNG or a baseline JPEG",
                     (double)picture_memory_limit(file) / 1e6);
}

bool picture_set_size(StoredPicture *picture, int height, int width, int channels, Error *error) {
    picture->height = height;
    picture->width = width;
    picture->channels = channels;
    if (height < 1 || width < 1) return error_set(error, ERROR_INVALID, "broken_picture", "the picture has no pixels");
    if ((int64_t)height * width <= DATA_MAX_PICTURE_PIXELS) return true;
    return error_set(error, ERROR_TOO_LARGE, "picture_too_large",
                     "the picture is %d by %d pixels, more than the limit of %" PRId64 " in all", width, height,
                     DATA_MAX_PICTURE_PIXELS);
}

void picture_set_orientation(StoredPicture *picture, Span exif) {
    static const char HEADER[] = "Exif\0"; /* libexif wants what a JPEG has before the TIFF header */
    Buffer block = {.limit = SIZE_HUGE};
    buffer_append(&block, HEADER, sizeof HEADER);
    buffer_append(&block, exif.bytes, (size_t)exif.length);
    ExifData *data = exif_data_new_from_data((const unsigned char *)block.bytes, (unsigned)block.length);
    const ExifEntry *entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : NULL;
    int orientation = entry && entry->size >= 2 ? exif_get_short(entry->data, exif_data_get_byte_order(data)) : 0;
    if (orientation >= 1 && orientation <= LAST_ORIENTATION) picture->orientation = orientation;
    exif_data_unref(data);
    buffer_free(&block);
}

void picture_put_on_white(const StoredPicture *picture, bool is_premultiplied) {
    const uint8_t *from = picture->pixels;
    uint8_t *to = picture->pixels;
    for (int64_t i = 0; i < (int64_t)picture->height * picture->width; i++, from++) {
        int alpha = from[picture->channels];
        for (int channel = 0; channel < picture->channels; channel++)
            *to++ = picture_blend_with_white(*from++, alpha, is_premultiplied);
    }
}

int picture_white_level_for(double brightest) {
    if (brightest > 0 && brightest <= 1) return 1;
    int level = UINT8_MAX;
    while (level < brightest && level < LARGEST_WHITE_LEVEL)
        level = 4 * level + 3;
    return level;
}

static bool read_stored(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error) {
    *picture = (StoredPicture){.orientation = 1, .divisor = 1, .white_level = wanted ? wanted->white_level : 0};
    Codec *codec = find_codec(bytes);
    if (codec) return codec(bytes, wanted, picture, error);
    error_set(error, ERROR_INVALID, "broken_picture", "the picture is not PNG, JPEG, WebP, HEIC, AVIF or TIFF");
    return false;
}

static bool is_sideways(const StoredPicture *picture) {
    return picture->orientation >= FIRST_SIDEWAYS_ORIENTATION;
}

bool picture_measure(Span bytes, Picture *picture, Error *error) {
    StoredPicture stored;
    if (!read_stored(bytes, NULL, &stored, error)) return false;
    *picture = is_sideways(&stored) ? (Picture){stored.width, stored.height, stored.channels}
                                    : (Picture){stored.height, stored.width, stored.channels};
    picture->is_deep = stored.is_deep;
    picture->has_more_frames = stored.has_more_frames;
    return true;
}

/* Decoded pixels in one direction. After shrinking, the last that was stored may be only partly inside the picture. */
typedef struct {
    int count;
    int64_t step;
    double start, length; /* of the picture, in pixels */
    bool is_cubic;        /* the filter along it */
} Axis;

/* The decoded pixels, walked so that they are upright. */
typedef struct {
    const uint8_t *corner;
    Axis down, across;
    int channels;
} View;

static Axis axis_of(int side, int divisor, int64_t step) {
    return (Axis){(int)size_divide_up(side, divisor), step, 0, (double)side / divisor};
}

static void mirror(View *view, Axis *axis) {
    view->corner += (axis->count - 1) * axis->step;
    axis->step = -axis->step;
    axis->start = axis->count - axis->length;
}

static View view_upright(const StoredPicture *picture) {
    Axis across = axis_of(picture->width, picture->divisor, picture->channels);
    Axis down = axis_of(picture->height, picture->divisor, across.count * across.step);
    View view = is_sideways(picture) ? (View){picture->pixels, across, down, picture->channels}
                                     : (View){picture->pixels, down, across, picture->channels};
    int mirrors = (picture->orientation - 1) % 4; /* none, left to right, both, top to bottom */
    if (mirrors == 1 || mirrors == 2) mirror(&view, &view.across);
    if (mirrors >= 2) mirror(&view, &view.down);
    return view;
}

/* A triangle over the source pixels behind one new pixel: bilinear when enlarging, and wider when shrinking, so that
 * every source pixel counts. At the edges it is cut off and scaled to a sum of 1, as Pillow's is. Stored models have
 * learnt from these very pixels, so a library that repeats the edge pixels instead would change their answers. */
typedef struct {
    int first, end;
    float centre, slope;
    bool is_cubic;
} Filter;

static Filter filter_for(int index, const Axis *from, int to_count) {
    double scale = from->length / to_count, unit = fmax(scale, 1), centre = from->start + (index + 0.5) * scale;
    double reach = from->is_cubic ? 2 * unit : unit;
    return (Filter){(int)fmax(centre - reach + 0.5, 0), (int)fmin(centre + reach + 0.5, from->count),
                    (float)(centre - 0.5), (float)(1 / unit), from->is_cubic};
}

/* Keys's cubic, with Pillow's a of −0.5. */
static float cubic_weight(float distance) {
    if (distance < 1) return (1.5f * distance - 2.5f) * distance * distance + 1;
    return distance < 2 ? -0.5f * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

static float filter_weight(const Filter *filter, int index) {
    if (filter->is_cubic) return cubic_weight(fabsf((float)index - filter->centre) * filter->slope);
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

/* `row` has room for one of the view's. */
static void resize(const View *view, const Picture *resized, float *row) {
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
                *pixel++ = (uint8_t)lrintf(colour[channel] < 0 ? 0 : fminf(colour[channel], UINT8_MAX));
        }
    }
}

/* The size of the whole of a picture, of which `resized` is the middle. */
static Picture uncropped(const Picture *resized, int height, int width) {
    int64_t side = resized->framing.shorter_side, shorter = size_min(height, width);
    Picture whole = *resized;
    if (side == 0) return whole;
    whole.height = (int)size_max(resized->height, size_min(side * height / shorter, INT32_MAX));
    whole.width = (int)size_max(resized->width, size_min(side * width / shorter, INT32_MAX));
    return whole;
}

static void keep_middle(Axis *axis, int whole, int part) {
    int before = (whole - part) / 2;
    axis->start += axis->length * before / whole;
    axis->length *= (double)part / whole;
}

static void frame(View *view, const Picture *whole, const Picture *resized) {
    keep_middle(&view->down, whole->height, resized->height);
    keep_middle(&view->across, whole->width, resized->width);
    view->down.is_cubic = view->across.is_cubic = resized->framing.is_bicubic;
}

void picture_resize(const Picture *given, const Picture *resized) {
    View view =
        view_upright(&(StoredPicture){given->height, given->width, given->channels, 1, 1, .pixels = given->pixels});
    Picture whole = uncropped(resized, given->height, given->width);
    SCOPED float *row = memory_alloc((size_t)given->width * (size_t)given->channels, sizeof *row);
    frame(&view, &whole, resized);
    resize(&view, resized, row);
}

bool row_resizer_begin(RowResizer *resizer, StoredPicture *picture, const Picture *wanted, Error *error) {
    *resizer = is_sideways(picture) ? (RowResizer){picture, wanted->width, wanted->height}
                                    : (RowResizer){picture, wanted->height, wanted->width};
    int64_t count = (int64_t)resizer->height * resizer->width * picture->channels;
    resizer->row = arena_try_alloc(&picture->arena, (int64_t)picture->width * picture->channels, sizeof(float), error);
    resizer->sums = arena_try_alloc(&picture->arena, count, sizeof(float), error);
    picture->pixels = arena_try_alloc(&picture->arena, count, 1, error);
    return resizer->row && resizer->sums && picture->pixels;
}

void row_resizer_add(const RowResizer *resizer, int y) {
    const StoredPicture *picture = resizer->picture;
    Axis down = axis_of(picture->height, 1, 0), across = axis_of(picture->width, 1, 0);
    int nearest = (int)((int64_t)y * resizer->height / picture->height),
        reach = 2 * resizer->height / picture->height + 2;
    for (int new_y = (int)size_max(nearest - reach, 0); new_y <= nearest + reach && new_y < resizer->height; new_y++) {
        Filter filter = filter_for(new_y, &down, resizer->height);
        float *sum = resizer->sums + (int64_t)new_y * resizer->width * picture->channels;
        for (int x = 0; x < resizer->width && y >= filter.first && y < filter.end; x++) {
            Filter columns = filter_for(x, &across, resizer->width);
            float colour[3] = {0};
            blend_pixel(resizer->row, picture->channels, &columns, 1, colour);
            for (int channel = 0; channel < picture->channels; channel++)
                *sum++ += filter_weight(&filter, y) * colour[channel];
        }
    }
}

void row_resizer_finish(const RowResizer *resizer) {
    StoredPicture *picture = resizer->picture;
    Axis down = axis_of(picture->height, 1, 0);
    int64_t row_length = (int64_t)resizer->width * picture->channels;
    for (int new_y = 0; new_y < resizer->height; new_y++) {
        Filter filter = filter_for(new_y, &down, resizer->height);
        float total = 0;
        for (int y = filter.first; y < filter.end; y++)
            total += filter_weight(&filter, y);
        for (int64_t i = new_y * row_length; i < (new_y + 1) * row_length; i++)
            picture->pixels[i] = (uint8_t)lrintf(fminf(resizer->sums[i] / total, UINT8_MAX));
    }
    picture->height = resizer->height;
    picture->width = resizer->width;
}

bool picture_decode(Span bytes, Picture *resized, Error *error) {
    Picture measured = {1, 1};
    if (resized->framing.shorter_side && !picture_measure(bytes, &measured, error)) return false;
    Picture whole = uncropped(resized, measured.height, measured.width), wanted = whole;
    wanted.height = (int)size_min(whole.height, DATA_MAX_PICTURE_SIDE);
    wanted.width = (int)size_min(whole.width, DATA_MAX_PICTURE_SIDE);
    StoredPicture stored;
    bool is_decoded = read_stored(bytes, &wanted, &stored, error);
    if (is_decoded) {
        View view = view_upright(&stored);
        SCOPED float *row = memory_try_alloc((int64_t)view.across.count * view.channels, sizeof *row, error);
        frame(&view, &whole, resized);
        if ((is_decoded = row != NULL)) resize(&view, resized, row);
    }
    resized->brightest = stored.brightest;
    arena_free(&stored.arena);
    return is_decoded;
}
