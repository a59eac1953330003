/* Sums over each variable of a flat buffer, so that the host can tell how training goes without fetching the buffer. */
#pragma once

#include "engine/devices/cuda/module/kernels/sums.cuh"

namespace {

/* Sums come in pairs, so each element is seen as a row of two columns: one for the squares, and one for the zeros. */
void measure_variables(GpuContext &context, const VariableTable &table, const void *elements, const void *origin,
                       VariableSums *results) {
    for (int i = 0; i < table.count; i++) {
        const real *x = (const real *)elements + table.items[i].offset;
        const real *from = origin ? (const real *)origin + table.items[i].offset : x;
        VariableSums *result = results + i;
        auto terms = [=] __device__(int64_t column) {
            return [=](int64_t at) {
                double value = x[at], move = value - (double)from[at];
                return column == 0 ? Pair<double>{value * value, move * move} : Pair<double>{(double)(value == 0), 0};
            };
        };
        sum_columns(context, table.items[i].count, 2, terms, [=] __device__(int64_t column, Pair<double> sums) {
            if (column == 1) result->zeros = sums.first;
            if (column == 0) result->squares = sums.first;
            if (column == 0) result->squared_moves = sums.second;
        });
    }
}

} // namespace
