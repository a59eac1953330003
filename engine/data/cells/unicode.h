/* Texts that look the same should be the same. Both functions leave invalid UTF-8 alone, and return the text itself or
 * else one that lives in `scratch` until its next use. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/data/span.h"

/* With no NUL, with plain spaces for no-break ones, and with accents joined to their letters (NFC), which macOS keeps
 * apart. */
Span unicode_normalise(Span text, Buffer *scratch);
/* For comparing without case, outer spaces, and the difference between kinds of space. */
Span unicode_fold(Span text, Buffer *scratch);
