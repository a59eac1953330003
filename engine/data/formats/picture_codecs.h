/* The decoders behind picture.h. If `wanted` is NULL they read only the header. Otherwise it has the size that the
 * picture will be given, towards which they may already shrink it. */
#pragma once

#include "engine/data/formats/picture.h"

/* A picture as its file has it, before it is turned upright. */
typedef struct {
    int height, width, channels;
    int orientation; /* Exif's, from 1 to 8 */
    int divisor;     /* the sides of `pixels` are the picture's divided by this, and rounded up */
    uint8_t *pixels;
    Arena arena; /* holds the pixels; the caller frees it, also after an error */
} StoredPicture;

/* The caller has set the orientation and the divisor to 1. */
bool picture_read_png(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error);
bool picture_read_jpeg(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error);

/* False if the picture is past the limit. */
bool picture_set_size(StoredPicture *picture, int height, int width, int channels, Error *error);
/* `exif` starts with its TIFF header. Without an orientation in it, the picture stays as it is. */
void picture_set_orientation(StoredPicture *picture, Span exif);

/* Resizes a picture while its rows pass, for one that is too large to hold. */
typedef struct {
    StoredPicture *picture;
    int height, width; /* wanted, but lying as the stored picture does */
    float *row;        /* for the caller to fill before each row_resizer_add() */
    float *sums;
} RowResizer;

bool row_resizer_begin(RowResizer *resizer, StoredPicture *picture, const Picture *wanted, Error *error);
/* Rows may come in any order, and in several parts that add up. */
void row_resizer_add(const RowResizer *resizer, int y);
/* Gives the picture its new size and its pixels. */
void row_resizer_finish(const RowResizer *resizer);
