#include "tests/gpu/standin/matrices.h"

namespace standin {

Matrix::Matrix(const void *first, MatrixLayout layout, cublasOperation_t form)
    : MatrixLayout(layout), elements((void *)first), is_transposed(form == CUBLAS_OP_T) {
    require(rows > 0 && columns > 0 && leading >= rows, "a leading dimension must cover a column, which is not empty");
    require((uintptr_t)elements % type_bytes(type) == 0, "a matrix must be aligned as its elements are");
    require_device_bytes(elements, (size_t)((columns - 1) * leading + rows) * type_bytes(type));
}

int64_t Matrix::height() const {
    return is_transposed ? columns : rows;
}

int64_t Matrix::width() const {
    return is_transposed ? rows : columns;
}

double Matrix::get(int64_t row, int64_t column) const {
    return load(type, elements, is_transposed ? row * leading + column : column * leading + row);
}

void Matrix::set(int64_t row, int64_t column, double value) const {
    store(type, elements, is_transposed ? row * leading + column : column * leading + row, value);
}

bool are_supported(cudaDataType_t a, cudaDataType_t b, cudaDataType_t c, cublasComputeType_t compute) {
    if (a != b) return false;
    if (a == CUDA_R_16BF) return has_bf16() && c != CUDA_R_64F && compute == CUBLAS_COMPUTE_32F;
    return c == a && (a == CUDA_R_64F) == (compute == CUBLAS_COMPUTE_64F);
}

Product::Product(Matrix left, Matrix right, Matrix kept, const void *factor, const void *share,
                 cublasComputeType_t compute)
    : a(left), b(right), c(kept), rounds_to_tf32(compute == CUBLAS_COMPUTE_32F_FAST_TF32) {
    require(a.height() == c.height() && b.width() == c.width() && a.width() == b.height(),
            "a product's matrices must fit together");
    require(c.elements != a.elements && c.elements != b.elements, "a product must not overwrite its factors");
    cudaDataType_t scale_type = compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F;
    alpha = load(scale_type, factor, 0);
    beta = load(scale_type, share, 0);
}

std::vector<double> Product::compute() const {
    int64_t height = c.height(), depth = a.width();
    std::vector<double> left((size_t)(height * depth)), result((size_t)(height * c.width()));
    for (int64_t at = 0; at < height * depth; at++)
        left[(size_t)at] = operand(a.get(at % height, at / height), rounds_to_tf32);
    for (int64_t column = 0; column < c.width(); column++) {
        double *sums = &result[(size_t)(column * height)];
        for (int64_t i = 0; i < depth; i++) {
            double right = operand(b.get(i, column), rounds_to_tf32);
            for (int64_t row = 0; row < height; row++)
                sums[row] += left[(size_t)(i * height + row)] * right;
        }
        for (int64_t row = 0; row < height; row++)
            sums[row] = alpha * sums[row] + (beta == 0 ? 0 : beta * c.get(row, column));
    }
    return result;
}

} // namespace standin
