/* Where a cell of a cropped or rotated picture comes from, on every device. */
#pragma once

#include "engine/graph/augment_formulas.h"
#include "engine/graph/op_kinds.h"

typedef struct {
    int64_t height, width;
} Extent;

/* One picture's draw. The middle of the result lies at (row, column) of the picture, and is turned about that. */
typedef struct {
    Extent picture, result;
    double row, column, cosine, sine;
} Placement;

FORMULA double draw_middle(int64_t whole, int64_t part, uint64_t key, uint64_t place) {
    return (double)random_below(key, place, whole - part + 1) + (double)(part - 1) / 2;
}

FORMULA Placement draw_placement(Extent picture, Extent result, Warp warp, uint64_t key) {
    double angle = 2 * M_PI * (warp.turns[0] + (warp.turns[1] - warp.turns[0]) * random_uniform(key, 2));
    Placement placement = {picture,
                           result,
                           draw_middle(picture.height, result.height, key, 0),
                           draw_middle(picture.width, result.width, key, 1),
                           cos(angle),
                           sin(angle)};
    return placement;
}

/* A cell of the result mixes four of the picture, whose edges are reflected. */
typedef struct {
    int64_t cells[4];
    real shares[4];
} Corners;

FORMULA Corners warp_corners(const Placement *placement, int64_t cell) {
    Extent picture = placement->picture, result = placement->result;
    int64_t result_row = cell / result.width;
    double down = (double)result_row - (double)(result.height - 1) / 2;
    double across = (double)(cell % result.width) - (double)(result.width - 1) / 2;
    double row = placement->row + across * placement->sine + down * placement->cosine;
    double column = placement->column + across * placement->cosine - down * placement->sine;
    Corners corners;
    for (int corner = 0; corner < 4; corner++) {
        double near_row = floor(row) + (corner >> 1), near_column = floor(column) + (corner & 1);
        corners.cells[corner] = reflect_cell((int64_t)near_row, picture.height) * picture.width +
                                reflect_cell((int64_t)near_column, picture.width);
        corners.shares[corner] = (real)((1 - fabs(row - near_row)) * (1 - fabs(column - near_column)));
    }
    return corners;
}
