/* Decoding and resizing one PNG or JPEG picture. */
#pragma once

#include "engine/data/import.h"

/* A picture as it is meant to be seen: upright, and on white where it is transparent. */
typedef struct {
    int height, width;
    int channels;    /* 1 for grey, 3 for red, green and blue */
    uint8_t *pixels; /* row by row, channels last */
} Picture;

bool picture_matches(Span bytes);
/* Whether a file's extension is that of a picture, in any format. */
bool picture_name_matches(const char *name);

/* Reads the header only, and leaves `pixels` NULL. */
bool picture_measure(Span bytes, Picture *picture, Error *error);
/* Fills the pixels of `resized`, whose sizes and memory the caller has set. The whole picture is stretched to fit. */
bool picture_decode(Span bytes, const Picture *resized, Error *error);
