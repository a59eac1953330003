/* The decoders behind picture.h. With a `smallest_side` of 0 they read only the header; otherwise they may shrink the
 * picture on the way, but not below that. */
#pragma once

#include "engine/data/formats/picture.h"

bool picture_read_png(Span bytes, int smallest_side, Picture *picture, Error *error);
/* The pixels are as they are stored; `orientation` is Exif's, from 1 to 8. */
bool picture_read_jpeg(Span bytes, int smallest_side, Picture *picture, int *orientation, Error *error);
bool picture_check_size(int64_t height, int64_t width, Error *error);
