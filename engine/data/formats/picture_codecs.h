/* The decoders behind picture.h. If `wanted` is NULL they read only the header. Otherwise it has the size that the
 * picture will be given, towards which they may already shrink it. */
#pragma once

#include "engine/data/formats/picture.h"

/* A picture as its file has it, before it is turned upright. */
typedef struct {
    int height, width, channels;
    int orientation;               /* Exif's, from 1 to 8 */
    int divisor;                   /* the sides of `pixels` are the picture's divided by this, and rounded up */
    bool is_deep, has_more_frames; /* these four are as in Picture */
    int white_level;
    double brightest;
    uint8_t *pixels;
    Arena arena; /* holds the pixels; the caller frees it, also after an error */
} StoredPicture;

/* The caller has set the orientation and the divisor to 1. */
bool picture_read_png(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error);
bool picture_read_jpeg(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error);
bool picture_read_webp(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error);
bool picture_read_heif(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error);
bool picture_read_tiff(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error);

/* Returns false. */
bool picture_refuse_damage(Error *error, const char *format_name, const char *cause);
/* What a picture that is decoded whole may take. A small file can hold a great many pixels. */
int64_t picture_memory_limit(Span file);
/* False if its pixels, as RGBA, are past that. */
bool picture_check_memory(const StoredPicture *picture, Span file, Error *error);
/* False if the picture is past the limit. */
bool picture_set_size(StoredPicture *picture, int height, int width, int channels, Error *error);
/* `exif` starts with its TIFF header. Without an orientation in it, the picture stays as it is. */
void picture_set_orientation(StoredPicture *picture, Span exif);

/* The size that is wanted, but lying as the stored picture does. */
Picture picture_as_stored(const StoredPicture *picture, const Picture *wanted);

/* To a level from 0 to 255. NaN is 0. */
static inline uint8_t picture_scale(double sample, double white) {
    if (sample >= white) return UINT8_MAX;
    return sample > 0 ? (uint8_t)lrint(sample * UINT8_MAX / white) : 0;
}

/* Of a deep picture's sample. 65535 is a saturated pixel or marks a missing one, and says nothing of the others. */
static inline uint8_t picture_level_of(StoredPicture *picture, double sample) {
    if (sample > picture->brightest && sample != UINT16_MAX && isfinite(sample)) picture->brightest = sample;
    return picture_scale(sample, picture->white_level);
}

/* Not in linear light, as libpng would, which is not what browsers and Pillow show. */
static inline uint8_t picture_blend_with_white(int level, int alpha, bool is_premultiplied) {
    int blend =
        (level * (is_premultiplied ? UINT8_MAX : alpha) + UINT8_MAX * (UINT8_MAX - alpha) + UINT8_MAX / 2) / UINT8_MAX;
    return (uint8_t)(blend < UINT8_MAX ? blend : UINT8_MAX);
}

/* Takes the alpha after each pixel away, in place. */
void picture_put_on_white(const StoredPicture *picture, bool is_premultiplied);

/* Resizes a picture while its rows pass, for one that is too large to hold. */
typedef struct {
    StoredPicture *picture;
    int height, width; /* wanted, but lying as the stored picture does */
    float *row;        /* for the caller to fill before each row_resizer_add() */
    float *sums;
    const struct Taps *across;
} RowResizer;

bool row_resizer_begin(RowResizer *resizer, StoredPicture *picture, const Picture *wanted, Error *error);
/* Rows may come in any order, and in several parts that add up. */
void row_resizer_add(const RowResizer *resizer, int y);
/* Gives the picture its new size and its pixels. */
void row_resizer_finish(const RowResizer *resizer);
