/* Tells codes that parse as numbers, such as the sections 4.1 and 4.10 or the diagnosis 007.2, from amounts. */
#pragma once

#include "engine/data/cells/dictionary.h"

/* Whether a column of numerals, which has been written as labels, would lose something as numbers. If so, `example`
 * is a label that shows it. */
bool codes_find(const Dictionary *labels, Span *example);
