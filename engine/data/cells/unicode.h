/* Makes texts that look the same compare equal. The first two functions leave invalid UTF-8 alone, and return the text
 * itself or else one that lives in `scratch` until its next use. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/data/span.h"

/* Removes NULs, makes no-break spaces plain, and joins accents to their letters (NFC), which macOS keeps apart. */
Span unicode_normalise(Span text, Buffer *scratch);
/* A form for comparing, without case, outer spaces, or the difference between kinds of space (NFKC_Casefold). */
Span unicode_fold(Span text, Buffer *scratch);
/* Roughly, and at least 1. In a script with no spaces between its words, it goes by the number of characters. */
int64_t unicode_count_words(Span text);
