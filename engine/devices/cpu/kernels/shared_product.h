/* A product of a lone row, such as one text or one picture, shared out among the threads that the row leaves idle.
 * Each element is summed in the same order however it is cut, so the bits are those of one thread. */
#pragma once

#include "engine/base/team.h"
#include "engine/devices/cpu/kernels/product.h"

typedef struct {
    const Product *whole;
    Matrix b;
    Packed packed;
    int64_t parts;
    const PackedKernel *kept; /* of B; may be NULL */
} SharedProduct;

/* To fetch an element of B takes about as long as to use it for several rows. */
static inline bool is_worth_sharing(const Call *call, const Product *product) {
    enum { ROWS_PER_FETCH = 8, LEAST_PRODUCTS = 1 << 20 };
    int64_t elements = product->segments * product->depth * product->columns;
    return call->team && (product->rows + ROWS_PER_FETCH) * elements >= LEAST_PRODUCTS;
}

static inline void run_share_of_columns(void *context, int member) {
    const SharedProduct *shared = context;
    Product part = *shared->whole;
    int64_t panels = size_divide_up(part.columns, PANEL_WIDTH), first = panels * member / shared->parts * PANEL_WIDTH;
    part.columns = size_min(panels * (member + 1) / shared->parts * PANEL_WIDTH, part.columns) - first;
    part.c += first;
    part.epilogue = epilogue_from(part.epilogue, first, first);
    if (part.columns == 0) return;
    Matrix b = matrix_from(shared->b, 0, first);
    if (shared->kept)
        product_run_kept(&part, b, (real *)shared->kept->elements + first * part.depth, shared->kept->is_filled);
    else
        product_run(&part, b);
}

static inline void run_share_of_rows(void *context, int member) {
    const SharedProduct *shared = context;
    int64_t first = shared->whole->rows * member / shared->parts,
            end = shared->whole->rows * (member + 1) / shared->parts;
    Product part = product_rows(shared->whole, first, end - first);
    product_run_packed(&part, shared->packed);
}

/* A second copy of B pays only where so few rows use it that to fetch it is most of the work. */
static inline bool is_worth_keeping(const Call *call, const Product *product, Matrix b) {
    enum { MOST_ROWS = 64 };
    return call->packed_kernel && call->packed_kernel->elements && product->rows <= MOST_ROWS &&
           product->columns > PANEL_WIDTH && !b.may_round;
}

/* As product_run. It goes by columns, so that each thread fetches only its own part of B. */
static inline void product_share(const Call *call, const Product *product, Matrix b) {
    if (!is_worth_sharing(call, product)) {
        product_run(product, b);
        return;
    }
    PackedKernel *kept = is_worth_keeping(call, product, b) ? call->packed_kernel : NULL;
    team_run(call->team, run_share_of_columns, &(SharedProduct){product, b, .parts = team_size(call->team), kept});
    if (kept) kept->is_filled = true;
}

/* As product_run_packed, for a C whose rows do not overlap. */
static inline void product_share_packed(const Call *call, const Product *product, Packed b) {
    if (is_worth_sharing(call, product))
        team_run(call->team, run_share_of_rows, &(SharedProduct){product, .packed = b, team_size(call->team)});
    else
        product_run_packed(product, b);
}
