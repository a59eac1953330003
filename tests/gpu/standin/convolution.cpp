/* cuDNN's convolutions, by their definition. It has gaps, as the real one does, so that every way round them runs. */
#include "tests/gpu/standin/standin.h"

#include <algorithm>
#include <cudnn.h>
#include <string>
#include <vector>

using namespace standin;

enum { AXES = 3, RANK = AXES + 2, WORKSPACE_BYTES = 1000 };

struct Dnn {
    cudaStream_t stream;
};

/* With two axes, the third has a length of 1. */
struct TensorLayout {
    cudnnDataType_t type;
    int rank;
    int64_t sizes[RANK] = {1, 1, 1, 1, 1}, strides[RANK] = {};

    int64_t count() const {
        return sizes[0] * sizes[1] * places();
    }
    int64_t places() const {
        return sizes[2] * sizes[3] * sizes[4];
    }
    int64_t extent() const {
        int64_t last = 0;
        for (int axis = 0; axis < RANK; axis++)
            last += (sizes[axis] - 1) * strides[axis];
        return last + 1;
    }
    bool has_channels_last() const {
        return strides[1] == 1 && sizes[1] > 1 && places() > 1;
    }
};

struct FilterLayout : TensorLayout {};

struct WindowSettings {
    int axes, paddings[AXES] = {}, strides[AXES] = {1, 1, 1}, dilations[AXES] = {1, 1, 1}, groups = 1;
    cudnnDataType_t type;
    cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace {

enum Operand { X, W, Y };

cudaDataType_t data_type(cudnnDataType_t type) {
    if (type == CUDNN_DATA_BFLOAT16) return CUDA_R_16BF;
    return type == CUDNN_DATA_FLOAT ? CUDA_R_32F : CUDA_R_64F;
}

struct Problem {
    Operand wanted;
    TensorLayout of[3];
    WindowSettings window;

    void check() const {
        for (const TensorLayout &layout : of)
            require(layout.rank == window.axes + 2 && layout.type == of[X].type && layout.extent() == layout.count(),
                    "a convolution's operands must be packed, and agree in rank and type");
        require(window.type == (of[X].type == CUDNN_DATA_DOUBLE ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
                "a convolution sums in float, unless its operands are doubles");
        require(of[X].sizes[0] == of[Y].sizes[0] && of[X].sizes[1] == of[W].sizes[1] * window.groups &&
                    of[Y].sizes[1] == of[W].sizes[0] && of[W].sizes[0] % window.groups == 0,
                "a convolution's operands must agree in pictures and channels");
        for (int i = 0; i < AXES; i++) {
            int64_t room =
                of[X].sizes[2 + i] + 2 * window.paddings[i] - (of[W].sizes[2 + i] - 1) * window.dilations[i] - 1;
            require(room >= 0 && of[Y].sizes[2 + i] == 1 + room / window.strides[i],
                    "y must have the lengths that follow from the rest");
        }
    }

    bool is_supported() const {
        check();
        bool is_dilated = *std::max_element(window.dilations, window.dilations + AXES) > 1;
        if (window.axes == 3 && is_dilated) return false;
        if (of[X].type == CUDNN_DATA_BFLOAT16)
            return has_bf16() && window.axes == 2 && window.math == CUDNN_TENSOR_OP_MATH;
        return !of[X].has_channels_last() || (window.axes == 2 && (window.type == CUDNN_DATA_FLOAT || wanted == Y));
    }

    /* Algorithm 0 of either backward pass adds with atomics. */
    bool is_deterministic(int algorithm) const {
        return wanted == Y || algorithm != 0;
    }

    template <class Algorithm> cudnnStatus_t list(int most, int *count, AlgorithmOffer<Algorithm> *offers) const {
        if (refuses("loading")) return CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED;
        bool suits_winograd = !of[X].has_channels_last() && of[W].sizes[2] == 3 && of[W].places() == 9;
        int winograd = wanted == Y ? (int)CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED
                                   : CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED;
        *count = std::min(most, 2);
        for (int i = 0; i < *count; i++) {
            int algorithm = suits_winograd && i == (wanted != Y) ? winograd : i;
            offers[i] = {(Algorithm)algorithm, is_supported() ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED,
                         is_deterministic(algorithm) ? CUDNN_DETERMINISTIC : CUDNN_NON_DETERMINISTIC};
        }
        return CUDNN_STATUS_SUCCESS;
    }

    cudnnStatus_t measure(size_t *bytes) const {
        *bytes = WORKSPACE_BYTES;
        return is_supported() ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
    }

    /* Where a pixel, a tap and the cell under them are in their operands; false if that cell is padding. */
    bool locate(int64_t picture, int64_t pixel, int64_t tap, int64_t at[3]) const {
        at[X] = picture * of[X].strides[0];
        at[W] = 0;
        at[Y] = picture * of[Y].strides[0];
        for (int i = 0; i < AXES; pixel /= of[Y].sizes[2 + i], tap /= of[W].sizes[2 + i], i++) {
            int64_t out = pixel % of[Y].sizes[2 + i], along = tap % of[W].sizes[2 + i];
            int64_t cell = out * window.strides[i] + along * window.dilations[i] - window.paddings[i];
            if (cell < 0 || cell >= of[X].sizes[2 + i]) return false;
            at[X] += cell * of[X].strides[2 + i];
            at[W] += along * of[W].strides[2 + i];
            at[Y] += out * of[Y].strides[2 + i];
        }
        return true;
    }
};

struct Arguments {
    const void *data[3], *alpha, *beta;
    int algorithm;
    void *workspace;
    size_t workspace_bytes;
};

/* Each element of the filter joins an element of x to one of y. The wanted one of the three gains the other two's
 * product. */
void convolve(const Problem &problem, const void *const data[3], double factor, double kept) {
    const TensorLayout *of = problem.of;
    int wanted = problem.wanted, first = (wanted + 1) % 3, second = (wanted + 2) % 3;
    int64_t group_filters = of[W].sizes[0] / problem.window.groups, corner[3];
    cudaDataType_t type = data_type(of[X].type);
    std::vector<double> factors[3], sums((size_t)of[wanted].count());
    for (int i : {first, second})
        for (int64_t at = 0; at < of[i].count(); at++)
            factors[i].push_back(
                operand(load(type, data[i], at), type == CUDA_R_32F && problem.window.math != CUDNN_FMA_MATH));
    for (int64_t pair = 0; pair < of[Y].sizes[0] * of[Y].places() * of[W].places(); pair++) {
        int64_t pixel = pair / of[W].places();
        if (!problem.locate(pixel / of[Y].places(), pixel, pair, corner)) continue;
        for (int64_t filter = 0; filter < of[W].sizes[0]; filter++) {
            int64_t at[] = {corner[X] + filter / group_filters * of[W].sizes[1] * of[X].strides[1],
                            corner[W] + filter * of[W].strides[0], corner[Y] + filter * of[Y].strides[1]};
            for (int64_t channel = 0; channel < of[W].sizes[1];
                 channel++, at[X] += of[X].strides[1], at[W] += of[W].strides[1])
                sums[(size_t)at[wanted]] += factors[first][(size_t)at[first]] * factors[second][(size_t)at[second]];
        }
    }
    void *result = const_cast<void *>(data[wanted]);
    for (int64_t at = 0; at < of[wanted].count(); at++)
        store(type, result, at, factor * sums[(size_t)at] + (kept == 0 ? 0 : kept * load(type, result, at)));
}

bool enqueue_convolution(cudaStream_t stream, const Problem &problem, Arguments given) {
    for (int i = 0; i < 3; i++) {
        require_device_bytes(given.data[i], (size_t)problem.of[i].count() * type_bytes(data_type(problem.of[i].type)));
        require((uintptr_t)given.data[i] % 16 == 0, "cuDNN's operands must be aligned to 16 bytes");
    }
    cudaDataType_t scale_type = data_type(problem.window.type);
    return enqueue_call(stream, [=, factor = load(scale_type, given.alpha, 0), kept = load(scale_type, given.beta, 0)] {
        memset(given.workspace, 0xFF, WORKSPACE_BYTES);
        convolve(problem, given.data, factor, kept);
    });
}

cudnnStatus_t run(cudnnHandle_t handle, const Problem &problem, Arguments given) {
    require(problem.is_supported() && problem.is_deterministic(given.algorithm),
            "an algorithm must be a deterministic one that was offered");
    require(given.workspace_bytes >= WORKSPACE_BYTES, "cuDNN needs the workspace that it has asked for");
    require_device_bytes(given.workspace, given.workspace_bytes);
    if (refuses("convolution")) return problem.wanted == Y ? CUDNN_STATUS_NOT_SUPPORTED_SHAPE : CUDNN_STATUS_BAD_PARAM;
    return enqueue_convolution(handle->stream, problem, given) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

template <class Object> cudnnStatus_t create(Object **object) {
    require_no_capture("cuDNN must be prepared before a graph is captured");
    *object = new Object{};
    return CUDNN_STATUS_SUCCESS;
}

template <class Object> cudnnStatus_t destroy(Object *object) {
    delete object;
    return CUDNN_STATUS_SUCCESS;
}

} // namespace

const char *cudnnGetErrorString(cudnnStatus_t status) {
    return status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED ? "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED"
                                                            : "CUDNN_STATUS_EXECUTION_FAILED";
}

#undef dlopen
void *standin::open_cudnn_part(const char *name, int flags) {
    if (refuses("graph") && strstr(name, "graph")) return dlopen(("/missing/" + std::string(name)).c_str(), flags);
    return dlopen(nullptr, flags);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    require(!refuses("graph"), "cudnnCreate ends the process when it cannot load libcudnn_graph");
    return create(handle);
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    return destroy(handle);
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *tensor) {
    return create(tensor);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
    return destroy(tensor);
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *filter) {
    return create(filter);
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) {
    return destroy(filter);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *window) {
    return create(window);
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t window) {
    return destroy(window);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int rank,
                                         const int sizes[], const int strides[]) {
    require(rank == 4 || rank == 5, "a convolution's tensor has four axes or five");
    *tensor = {type, rank};
    std::copy_n(sizes, rank, tensor->sizes);
    std::copy_n(strides, rank, tensor->strides);
    return CUDNN_STATUS_SUCCESS;
}

/* The sizes are filters, channels, lengths… in either format. */
cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int sizes[]) {
    int strides[RANK] = {0, 1}, stride = format == CUDNN_TENSOR_NHWC ? sizes[1] : 1;
    for (int axis = rank - 1; axis >= (format == CUDNN_TENSOR_NHWC ? 2 : 1); stride *= sizes[axis--])
        strides[axis] = stride;
    strides[0] = stride;
    return cudnnSetTensorNdDescriptor(filter, type, rank, sizes, strides);
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t window, int axes, const int paddings[],
                                              const int strides[], const int dilations[], cudnnConvolutionMode_t,
                                              cudnnDataType_t type) {
    require((axes == 2 || axes == 3) && *std::min_element(paddings, paddings + axes) >= 0,
            "a window has two axes or three, and no negative padding");
    window->axes = axes;
    window->type = type;
    std::copy_n(paddings, axes, window->paddings);
    std::copy_n(strides, axes, window->strides);
    std::copy_n(dilations, axes, window->dilations);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t window, int groups) {
    window->groups = groups;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t window, cudnnMathType_t math) {
    window->math = math;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                     cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t window,
                                                     cudnnTensorDescriptor_t y, int most, int *count,
                                                     cudnnConvolutionFwdAlgoPerf_t *offers) {
    return Problem{Y, {*x, *w, *y}, *window}.list(most, count, offers);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t window,
                                                      cudnnTensorDescriptor_t y, cudnnConvolutionFwdAlgo_t,
                                                      size_t *bytes) {
    return Problem{Y, {*x, *w, *y}, *window}.measure(bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t x,
                                      const void *x_data, cudnnFilterDescriptor_t w, const void *w_data,
                                      cudnnConvolutionDescriptor_t window, cudnnConvolutionFwdAlgo_t algorithm,
                                      void *workspace, size_t bytes, const void *beta, cudnnTensorDescriptor_t y,
                                      void *y_data) {
    return run(handle, Problem{Y, {*x, *w, *y}, *window},
               {{x_data, w_data, y_data}, alpha, beta, algorithm, workspace, bytes});
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t, cudnnFilterDescriptor_t w,
                                                          cudnnTensorDescriptor_t y,
                                                          cudnnConvolutionDescriptor_t window,
                                                          cudnnTensorDescriptor_t x, int most, int *count,
                                                          cudnnConvolutionBwdDataAlgoPerf_t *offers) {
    return Problem{X, {*x, *w, *y}, *window}.list(most, count, offers);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, cudnnFilterDescriptor_t w,
                                                           cudnnTensorDescriptor_t y,
                                                           cudnnConvolutionDescriptor_t window,
                                                           cudnnTensorDescriptor_t x, cudnnConvolutionBwdDataAlgo_t,
                                                           size_t *bytes) {
    return Problem{X, {*x, *w, *y}, *window}.measure(bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha, cudnnFilterDescriptor_t w,
                                           const void *w_data, cudnnTensorDescriptor_t y, const void *y_data,
                                           cudnnConvolutionDescriptor_t window, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void *workspace, size_t bytes, const void *beta, cudnnTensorDescriptor_t x,
                                           void *x_data) {
    return run(handle, Problem{X, {*x, *w, *y}, *window},
               {{x_data, w_data, y_data}, alpha, beta, algorithm, workspace, bytes});
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                            cudnnTensorDescriptor_t y,
                                                            cudnnConvolutionDescriptor_t window,
                                                            cudnnFilterDescriptor_t w, int most, int *count,
                                                            cudnnConvolutionBwdFilterAlgoPerf_t *offers) {
    return Problem{W, {*x, *w, *y}, *window}.list(most, count, offers);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                             cudnnTensorDescriptor_t y,
                                                             cudnnConvolutionDescriptor_t window,
                                                             cudnnFilterDescriptor_t w, cudnnConvolutionBwdFilterAlgo_t,
                                                             size_t *bytes) {
    return Problem{W, {*x, *w, *y}, *window}.measure(bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t x,
                                             const void *x_data, cudnnTensorDescriptor_t y, const void *y_data,
                                             cudnnConvolutionDescriptor_t window,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void *workspace, size_t bytes,
                                             const void *beta, cudnnFilterDescriptor_t w, void *w_data) {
    return run(handle, Problem{W, {*x, *w, *y}, *window},
               {{x_data, w_data, y_data}, alpha, beta, algorithm, workspace, bytes});
}
