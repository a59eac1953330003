/* Finds where a short run of plain bytes ends, sixteen at a time and with no call. */
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* The first byte that is `a` or `b`, is below `least` or is not ASCII; otherwise `end`. The 16 bytes from `end` on must
 * be readable. */
static inline const char *find_byte_or_below(const char *at, const char *end, char a, char b, char least) {
#ifdef __SSE2__
    for (; at < end; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        int found =
            _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(a)) | _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b)) |
                              _mm_cmplt_epi8(bytes, _mm_set1_epi8(least)));
        if (!found) continue;
        at += __builtin_ctz((unsigned)found);
        break;
    }
#else
    while (at < end && *at != a && *at != b && (signed char)*at >= least)
        at++;
#endif
    return at < end ? at : end;
}
