/* Decoding and resizing one picture. */
#pragma once

#include "engine/data/import.h"

/* A picture as it is meant to be seen: upright, and on white where it is transparent. */
typedef struct {
    int height, width;
    int channels;    /* 1 for grey, 3 for red, green and blue */
    uint8_t *pixels; /* row by row, channels last */

    /* A deep picture has samples of more than 8 bits, and often fills only the low ones. */
    bool is_deep;
    int white_level;  /* the sample that becomes 255 */
    double brightest; /* of its samples, apart from saturated ones */

    bool has_more_frames; /* or pages, which are not read */
    Framing framing;      /* of a resized one */
} Picture;

bool picture_matches(Span bytes);
/* Whether a file's extension is that of a picture, in any format. */
bool picture_name_matches(const char *name);

/* Reads the header only, and leaves `pixels` NULL. */
bool picture_measure(Span bytes, Picture *picture, Error *error);
/* Fills the pixels of `resized`, whose sizes, memory, white level and framing the caller has set, and finds
 * `brightest`. */
bool picture_decode(Span bytes, Picture *resized, Error *error);
/* The same from pixels. */
void picture_resize(const Picture *given, const Picture *resized);
/* The white level of a camera that gave this sample: 1 for fractions, or else that of 8, 10, 12, 14 or 16 bits. */
int picture_white_level_for(double brightest);
