/* What the op cases keep clear of: ties, numbers that are not finite or far from 0, and sources of other types. */
#pragma once

#include "engine/graph/device.h"

struct Bench;

typedef struct {
    const char *name;
    Shape input, variable;
    void (*check)(struct Bench *bench);
} EdgeCase;

extern const EdgeCase EDGE_CASES[];
extern const size_t EDGE_CASE_COUNT;

void check_edge_case(const EdgeCase *edge_case, const Device *device, ElementType type);
