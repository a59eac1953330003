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
    int channels = picture->channels;
    for (int64_t left = (int64_t)picture->height * picture->width; left > 0; left--, from++) {
        int alpha = from[channels];
        for (int channel = 0; channel < channels; channel++, from++)
            *to++ = alpha == UINT8_MAX ? *from : picture_blend_with_white(*from, alpha, is_premultiplied);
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

Picture picture_as_stored(const StoredPicture *picture, const Picture *wanted) {
    return is_sideways(picture) ? (Picture){wanted->width, wanted->height} : (Picture){wanted->height, wanted->width};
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

/* A filter's weights, worked out once for all rows. */
typedef struct Taps {
    int first, count;
    const float *weights;
    float total;
} Taps;

static Taps *taps_for(const Axis *from, int to_count, Arena *arena) {
    Taps *taps = arena_alloc(arena, (size_t)to_count, sizeof *taps);
    for (int i = 0; i < to_count; i++) {
        Filter filter = filter_for(i, from, to_count);
        int count = (int)size_max(filter.end - filter.first, 0);
        float *weights = arena_alloc(arena, (size_t)count, sizeof *weights), total = 0;
        for (int tap = 0; tap < count; tap++)
            total += weights[tap] = filter_weight(&filter, filter.first + tap);
        taps[i] = (Taps){filter.first, count, weights, total};
    }
    return taps;
}

/* The samples of one of the view's rows. Those of a turned or mirrored picture are gathered in `room`. */
static const uint8_t *row_of(const View *view, int y, uint8_t *room) {
    const uint8_t *pixel = view->corner + y * view->down.step;
    if (view->across.step == view->channels) return pixel;
    uint8_t *sample = room;
    for (int x = 0; x < view->across.count; x++, pixel += view->across.step)
        for (int channel = 0; channel < view->channels; channel++)
            *sample++ = pixel[channel];
    return room;
}

static void blend_rows(const View *view, const Taps *down, uint8_t *room, float *row) {
    int64_t length = (int64_t)view->across.count * view->channels;
    memset(row, 0, (size_t)length * sizeof *row);
    for (int tap = 0; tap < down->count; tap++) {
        const uint8_t *samples = row_of(view, down->first + tap, room);
        float weight = down->weights[tap];
#pragma omp simd
        for (int64_t i = 0; i < length; i++)
            row[i] += weight * (float)samples[i];
    }
}

/* Red, green, blue and a lane that is not used. */
typedef float Colour __attribute__((vector_size(16)));
typedef int32_t Levels __attribute__((vector_size(16)));

/* `row` has one float more than its samples. */
static inline Colour blend_pixel(const float *row, int channels, const Taps *across, float row_weight) {
    Colour sum = {0};
    const float *sample = row + (int64_t)across->first * channels;
    for (int tap = 0; tap < across->count; tap++, sample += channels) {
        Colour colour = {*sample, *sample, *sample, *sample};
        if (channels == 3) memcpy(&colour, sample, sizeof colour);
        sum += across->weights[tap] * colour;
    }
    return sum / (across->total * row_weight);
}

/* Adding 2 to the 23 leaves no bits for a fraction, so it rounds as lrintf() does. */
static inline Levels round_to_levels(Colour colour) {
    Levels levels = __builtin_convertvector(colour + 0x1p23f - 0x1p23f, Levels) & (colour > 0);
    Levels is_in_range = colour < UINT8_MAX;
    return (levels & is_in_range) | (UINT8_MAX & ~is_in_range);
}

/* `row` has room for one of the view's, and one float more. */
static void resize(const View *view, const Picture *resized, float *row) {
    SCOPED_ARENA arena = {0};
    const Taps *downs = taps_for(&view->down, resized->height, &arena);
    const Taps *acrosses = taps_for(&view->across, resized->width, &arena);
    uint8_t *room = arena_alloc(&arena, (size_t)view->across.count, (size_t)view->channels), *pixel = resized->pixels;
    int width = resized->width, channels = view->channels;
    bool is_grey = resized->channels == 1;
    for (const Taps *down = downs; down < downs + resized->height; down++) {
        blend_rows(view, down, room, row);
        for (int x = 0; x < width; x++) {
            Colour colour = blend_pixel(row, channels, &acrosses[x], down->total);
            if (is_grey) colour[0] = 0.299f * colour[0] + 0.587f * colour[1] + 0.114f * colour[2];
            Levels levels = round_to_levels(colour);
            *pixel++ = (uint8_t)levels[0];
            if (is_grey) continue;
            *pixel++ = (uint8_t)levels[1];
            *pixel++ = (uint8_t)levels[2];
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
    SCOPED float *row = memory_alloc((size_t)given->width * (size_t)given->channels + 1, sizeof *row);
    frame(&view, &whole, resized);
    resize(&view, resized, row);
}

bool row_resizer_begin(RowResizer *resizer, StoredPicture *picture, const Picture *wanted, Error *error) {
    Picture size = picture_as_stored(picture, wanted);
    *resizer = (RowResizer){picture, size.height, size.width};
    int64_t count = (int64_t)resizer->height * resizer->width * picture->channels;
    Axis across = axis_of(picture->width, 1, 0);
    resizer->across = taps_for(&across, resizer->width, &picture->arena);
    resizer->row =
        arena_try_alloc(&picture->arena, (int64_t)picture->width * picture->channels + 1, sizeof(float), error);
    resizer->sums = arena_try_alloc(&picture->arena, count, sizeof(float), error);
    picture->pixels = arena_try_alloc(&picture->arena, count, 1, error);
    return resizer->row && resizer->sums && picture->pixels;
}

void row_resizer_add(const RowResizer *resizer, int y) {
    const StoredPicture *picture = resizer->picture;
    Axis down = axis_of(picture->height, 1, 0);
    int nearest = (int)((int64_t)y * resizer->height / picture->height),
        reach = 2 * resizer->height / picture->height + 2;
    for (int new_y = (int)size_max(nearest - reach, 0); new_y <= nearest + reach && new_y < resizer->height; new_y++) {
        Filter filter = filter_for(new_y, &down, resizer->height);
        float *sum = resizer->sums + (int64_t)new_y * resizer->width * picture->channels;
        for (int x = 0; x < resizer->width && y >= filter.first && y < filter.end; x++) {
            Colour colour = blend_pixel(resizer->row, picture->channels, &resizer->across[x], 1);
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
        SCOPED float *row = memory_try_alloc((int64_t)view.across.count * view.channels + 1, sizeof *row, error);
        frame(&view, &whole, resized);
        if ((is_decoded = row != NULL)) resize(&view, resized, row);
    }
    resized->brightest = stored.brightest;
    arena_free(&stored.arena);
    return is_decoded;
}
