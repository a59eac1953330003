/* Products whose operands are rounded to bfloat16, and whose sums stay float32.
 *
 * AVX-512 BF16 multiplies a pair of neighbours along the depth, and adds both products, in the time of one FMA. A pair
 * is as large as a float, so once A and B are in pairs the usual micro-kernel serves, at half the depth. */
#pragma once

#include "engine/devices/cpu/kernels/product.h"

#if defined(__AVX512F__) && REAL_BITS == 32
#define HAS_BFLOAT16_KERNELS

/* Assembly, because the built-ins' types differ between compilers and between their versions. */
INLINE Vector add_pair_products(Vector sums, real pair, Vector pairs) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"((VectorMask){0} + real_to_bits(pair)), "v"(pairs));
    return sums;
}

/* As product_pack, product_run_packed and product_run. Only a processor with AVX-512 BF16 may call them. */
void bfloat16_pack(Matrix b, int64_t depth, int64_t columns, real *room);
void bfloat16_run_packed(const Product *product, const real *panels);
void bfloat16_run(const Product *product, Matrix b);
#endif
