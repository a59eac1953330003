/* A finished forest's splits in four bytes each, for a lone row, whose time goes on fetching them from memory. Many
 * splits ask the same question, so each distinct one is answered once for the row, and a split only names it. */
#pragma once

#include "engine/families/trees/forest.h"

typedef struct CompactForest CompactForest;

/* It borrows the forest, which may then lose trees or be scaled, but gets no others. NULL if a tree has too many
 * leaves, or the forest too many questions or inputs. */
const CompactForest *compact_forest_of(const Forest *forest, Arena *arena);
/* As forest_predict, to the same bits, for the row whose inputs are `stride` apart. */
void compact_forest_predict(const CompactForest *compact, const float *row, int64_t stride, float *outputs);
