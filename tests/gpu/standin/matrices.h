/* What cuBLAS and cuBLASLt share: column-major matrices of any type, and their product. */
#pragma once

#include "tests/gpu/standin/standin.h"

#include <cublas_v2.h>
#include <vector>

struct MatrixLayout {
    cudaDataType_t type;
    int64_t rows, columns, leading; /* as it is stored */
};

namespace standin {

struct Matrix : MatrixLayout {
    void *elements;
    bool is_transposed;

    Matrix(const void *first, MatrixLayout layout, cublasOperation_t form = CUBLAS_OP_N);
    /* These are all after the transposition. */
    int64_t height() const;
    int64_t width() const;
    double get(int64_t row, int64_t column) const;
    void set(int64_t row, int64_t column, double value) const;
};

/* Of the manuals' tables, the rows that have our three types. */
bool are_supported(cudaDataType_t a, cudaDataType_t b, cudaDataType_t c, cublasComputeType_t compute);

/* alpha·a·b + beta·c */
struct Product {
    Matrix a, b, c;
    double alpha, beta;
    bool rounds_to_tf32;

    Product(Matrix left, Matrix right, Matrix kept, const void *factor, const void *share, cublasComputeType_t compute);
    /* Column by column. */
    std::vector<double> compute() const;
};

} // namespace standin
