/* A quicker Huffman decoder for libjpeg, which gives the same coefficients as its own.
 *
 * A photograph that is shrunk while it is decoded needs hardly any arithmetic, so nine tenths of its time go to the
 * Huffman codes. libjpeg takes those a byte at a time, as it must be able to stop anywhere. This has the whole file, so
 * it takes out the markers first, and can then read with no branch that depends on the bits. */
#pragma once

#include "engine/base/arena.h"

struct jpeg_decompress_struct;

/* Call it after jpeg_start_decompress(), with a source that is all in memory. It changes nothing unless the picture
 * is a large baseline one. Damage makes jpeg_read_scanlines() return 0; libjpeg's own decoder can then say what it is.
 */
void jpeg_huffman_install(struct jpeg_decompress_struct *jpeg, Arena *arena);
