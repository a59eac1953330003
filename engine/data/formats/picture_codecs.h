/* The decoders behind picture.h. With a `smallest_side` of 0 they read only the header; otherwise they may shrink the
 * picture on the way, but not below that. */
#pragma once

#include "engine/data/formats/picture.h"

/* As the file has it, before it is turned upright. */
typedef struct {
    int height, width, channels;
    int orientation; /* Exif's, from 1 to 8 */
    int shrinkage;   /* the sides of `pixels` are the picture's divided by this, and rounded up */
    uint8_t *pixels; /* the caller frees them, also after an error */
} StoredPicture;

/* The caller has set the orientation and the shrinkage to 1. */
bool picture_read_png(Span bytes, int smallest_side, StoredPicture *picture, Error *error);
bool picture_read_jpeg(Span bytes, int smallest_side, StoredPicture *picture, Error *error);

/* False if the picture is past the limit. */
bool picture_set_size(StoredPicture *picture, int height, int width, int channels, Error *error);
/* `exif` starts with its TIFF header. Without an orientation in it, the picture stays as it is. */
void picture_set_orientation(StoredPicture *picture, Span exif);
