/* Numbers, dates and durations. Whatever is a plain number must have the value that the C library gives it. */
#include "tests/fuzz/fuzz.h"

#include "engine/base/memory.h"
#include "engine/data/cells/batcher.h"
#include "engine/data/cells/parsed_cell.h"
#include "engine/data/cells/short_numeral.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    ParsedCell value;
    cell_from_text(&value, FUZZ_INPUT, "-1,none");
    if (value.kind == CELL_DATE) date_text(fmax(value.date.seconds[0], value.date.seconds[1]), true);
    if (value.kind == CELL_DURATION && !(isfinite(value.duration.seconds[0]) && isfinite(value.duration.seconds[1])))
        abort();

    char *padded = memcpy(memory_alloc(length + CELL_PADDING, 1), bytes, length);
    double plain = numeral_parse_plain(FUZZ_INPUT), quick;
    if (!isnan(plain) && plain != strtod(padded, NULL)) abort();
    Span cell = {padded, (int64_t)length};
    if (short_numerals_parse(&cell, 1, MARK_POINT, &quick, &(NumeralCounts){0}) && quick != plain) abort();
    free(padded);
    return 0;
}
