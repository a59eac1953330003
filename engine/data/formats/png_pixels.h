/* The pixels of the commonest PNGs, which are not interlaced and have 8 bits for each sample. libpng inflates a row at
 * a time with zlib, and undoes its filter a byte at a time. This has libdeflate inflate all rows at once, and takes a
 * pixel at a time. */
#pragma once

#include "engine/data/span.h"

/* `chunks` starts with the first IDAT. NULL at any flaw, which is then left for libpng to name or pass over. */
uint8_t *png_pixels_read(Span chunks, int height, int width, int channels, Arena *arena);
