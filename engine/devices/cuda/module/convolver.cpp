#include "engine/devices/cuda/module/convolver.h"

#include <climits>
#include <cstring>
#include <dlfcn.h>
#include <list>

/* It is fixed, since a limit that followed the free memory would change the algorithm, and with it the bits. */
static const size_t MOST_WORKSPACE_BYTES = (size_t)1 << 30;

enum { MOST_OFFERS = 16, MOST_RANK = WINDOW_AXES + 2, LEAST_WINOGRAD_CHANNELS = 64 };

struct Descriptors {
    cudnnTensorDescriptor_t x = nullptr, y = nullptr;
    cudnnFilterDescriptor_t kernel = nullptr;
    cudnnConvolutionDescriptor_t window = nullptr;

    Descriptors() = default;
    Descriptors(const Descriptors &) = delete;
    ~Descriptors() {
        if (x) cudnnDestroyTensorDescriptor(x);
        if (y) cudnnDestroyTensorDescriptor(y);
        if (kernel) cudnnDestroyFilterDescriptor(kernel);
        if (window) cudnnDestroyConvolutionDescriptor(window);
    }
};

struct KnownConvolution {
    Convolution convolution;
    std::list<Descriptors> descriptors;
    std::vector<Method> methods;
};

struct Convolver {
    cudnnHandle_t handle = nullptr;
    std::list<KnownConvolution> known;
};

static bool check(GpuContext &context, cudnnStatus_t status, const char *doing) {
    if (status == CUDNN_STATUS_SUCCESS) return !has_failed(context);
    return fail(context, status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, doing,
                cudnnGetErrorString(status));
}

static bool is_ok(cudnnStatus_t status) {
    return status == CUDNN_STATUS_SUCCESS;
}

/* A broken installation or a want of memory is a fault: going round it would cost speed and change the bits. */
static bool is_fault(cudnnStatus_t status) {
    return status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED || status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH ||
           status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE ||
           status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
}

static bool is_offered(GpuContext &context, cudnnStatus_t status) {
    return is_fault(status) ? check(context, status, "asking cuDNN for its algorithms") : is_ok(status);
}

/* Either comes before anything is launched. */
static bool is_refusal(cudnnStatus_t status) {
    int category = CUDNN_STATUS_CATEGORY(status);
    return !is_fault(status) && (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM);
}

static int64_t reach_of(const WindowAxis &axis) {
    return (axis.size - 1) * axis.dilation + 1;
}

/* cuDNN takes two axes or three. */
static int first_axis(const Window &window) {
    const WindowAxis &axis = window.axes[0];
    return axis.input == 1 && axis.output == 1 && axis.size == 1 && axis.before == 0 ? 1 : 0;
}

static CudnnLayout lay_out(const Window &window, bool has_channels_first) {
    CudnnLayout layout = {has_channels_first};
    for (const WindowAxis &axis : window.axes) {
        int64_t room = axis.input + 2 * axis.before - reach_of(axis);
        layout.is_padded |=
            axis.before < 0 || axis.before >= reach_of(axis) || room < 0 || room / axis.stride + 1 != axis.output;
    }
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis &axis = window.axes[i];
        layout.lengths[i] = layout.is_padded ? (axis.output - 1) * axis.stride + reach_of(axis) : axis.input;
    }
    return layout;
}

/* Sizes are given as pictures, channels, lengths…, however they lie. */
static bool describe_tensor(cudnnTensorDescriptor_t *tensor, cudnnDataType_t type, bool has_channels_first, int rank,
                            const int64_t *sizes) {
    int short_sizes[MOST_RANK], strides[MOST_RANK];
    int64_t stride = 1;
    for (int turn = 0; turn < rank; turn++) {
        int axis = rank - 1 - turn;
        if (!has_channels_first && turn < rank - 1) axis = turn == 0 ? 1 : rank - turn;
        short_sizes[axis] = (int)sizes[axis];
        strides[axis] = (int)stride;
        if ((stride = size_multiply(stride, sizes[axis])) > INT_MAX) return false;
    }
    return is_ok(cudnnCreateTensorDescriptor(tensor)) &&
           is_ok(cudnnSetTensorNdDescriptor(*tensor, type, rank, short_sizes, strides));
}

/* cuDNN's default is to round floats to TF32. */
static cudnnMathType_t math_for(const GpuContext &context, ElementType type) {
    if (type == ELEMENT_BFLOAT16) return CUDNN_TENSOR_OP_MATH;
    return type == ELEMENT_FLOAT32 && !context.precision.allows_tf32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

static bool describe(const GpuContext &context, const Convolution &convolution, const CudnnLayout &layout,
                     Descriptors &made) {
    const Window &window = convolution.window;
    int first = first_axis(window), axes = WINDOW_AXES - first;
    int64_t x[MOST_RANK] = {convolution.pictures, convolution.channels},
            y[MOST_RANK] = {convolution.pictures, convolution.filters};
    int kernel[MOST_RANK] = {(int)convolution.filters, (int)(convolution.channels / window.groups)};
    int paddings[WINDOW_AXES], strides[WINDOW_AXES], dilations[WINDOW_AXES];
    for (int i = 0; i < axes; i++) {
        const WindowAxis &axis = window.axes[first + i];
        x[2 + i] = layout.lengths[first + i];
        y[2 + i] = axis.output;
        kernel[2 + i] = (int)axis.size;
        paddings[i] = layout.is_padded ? 0 : (int)axis.before;
        strides[i] = (int)axis.stride;
        dilations[i] = axis.size > 1 ? (int)axis.dilation : 1;
    }
    bool is_first = layout.has_channels_first;
    cudnnDataType_t sum_type = convolution.type == ELEMENT_FLOAT64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
    cudnnDataType_t type = convolution.type == ELEMENT_BFLOAT16 ? CUDNN_DATA_BFLOAT16 : sum_type;
    return describe_tensor(&made.x, type, is_first, axes + 2, x) &&
           describe_tensor(&made.y, type, is_first, axes + 2, y) && is_ok(cudnnCreateFilterDescriptor(&made.kernel)) &&
           is_ok(cudnnSetFilterNdDescriptor(made.kernel, type, is_first ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC,
                                            axes + 2, kernel)) &&
           is_ok(cudnnCreateConvolutionDescriptor(&made.window)) &&
           is_ok(cudnnSetConvolutionNdDescriptor(made.window, axes, paddings, strides, dilations,
                                                 CUDNN_CROSS_CORRELATION, sum_type)) &&
           is_ok(cudnnSetConvolutionGroupCount(made.window, (int)window.groups)) &&
           is_ok(cudnnSetConvolutionMathType(made.window, math_for(context, convolution.type)));
}

/* Left out: those that add with atomics, in any order, and the Fourier transforms, which round far more. */
static bool is_sound(cudnnConvolutionFwdAlgo_t algorithm) {
    return algorithm != CUDNN_CONVOLUTION_FWD_ALGO_FFT && algorithm != CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING;
}

static bool is_sound(cudnnConvolutionBwdDataAlgo_t algorithm) {
    return algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_1 || algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD ||
           algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED;
}

static bool is_sound(cudnnConvolutionBwdFilterAlgo_t algorithm) {
    return algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 ||
           algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED;
}

/* The three directions' functions differ only in their types, and in the order of the operands. An offer's own
 * workspace may be that of another math type, so it is asked for again. */
template <class Offer, class List, class Measure, class A, class B, class C>
static void add_offers(GpuContext &context, List list, Measure measure, A a, B b, C result, Method method,
                       std::vector<Method> &methods) {
    cudnnHandle_t handle = context.convolver->handle;
    cudnnConvolutionDescriptor_t window = method.descriptors->window;
    Offer offers[MOST_OFFERS];
    int count = 0;
    if (!is_offered(context, list(handle, a, b, window, result, MOST_OFFERS, &count, offers))) return;
    for (const Offer *offer = offers; offer < offers + count; offer++) {
        size_t bytes = 0;
        if (!is_offered(context, offer->status) || offer->determinism != CUDNN_DETERMINISTIC ||
            !is_sound(offer->algo) ||
            !is_offered(context, measure(handle, a, b, window, result, offer->algo, &bytes)) ||
            bytes > MOST_WORKSPACE_BYTES)
            continue;
        method.algorithm = offer->algo;
        method.workspace_bytes = (int64_t)bytes;
        methods.push_back(method);
    }
}

static void add_methods(GpuContext &context, KnownConvolution &entry, bool has_channels_first,
                        std::vector<Method> &methods) {
    Descriptors &of = entry.descriptors.emplace_back();
    Method method = {lay_out(entry.convolution.window, has_channels_first), &of};
    if (!describe(context, entry.convolution, method.layout, of)) return;
    switch (entry.convolution.wanted) {
    case Wanted::Y:
        return add_offers<cudnnConvolutionFwdAlgoPerf_t>(context, cudnnGetConvolutionForwardAlgorithm_v7,
                                                         cudnnGetConvolutionForwardWorkspaceSize, of.x, of.kernel, of.y,
                                                         method, methods);
    case Wanted::X:
        return add_offers<cudnnConvolutionBwdDataAlgoPerf_t>(context, cudnnGetConvolutionBackwardDataAlgorithm_v7,
                                                             cudnnGetConvolutionBackwardDataWorkspaceSize, of.kernel,
                                                             of.y, of.x, method, methods);
    case Wanted::KERNEL:
        return add_offers<cudnnConvolutionBwdFilterAlgoPerf_t>(context, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                                                               cudnnGetConvolutionBackwardFilterWorkspaceSize, of.x,
                                                               of.y, of.kernel, method, methods);
    }
}

static bool is_winograd(Wanted wanted, int algorithm) {
    if (wanted == Wanted::Y)
        return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD ||
               algorithm == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED;
    return algorithm !=
           (wanted == Wanted::X ? (int)CUDNN_CONVOLUTION_BWD_DATA_ALGO_1 : (int)CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1);
}

/* Channels last is how the engine has them, and what tensor cores want. But cuDNN has Winograd's algorithm only for
 * channels first, and without tensor cores that saves more arithmetic in a wide layer than moving them costs. */
static bool prefers_channels_first(const GpuContext &context, const Convolution &convolution, const Method &best) {
    if (convolution.type == ELEMENT_BFLOAT16) return false;
    if (convolution.type == ELEMENT_FLOAT64 || first_axis(convolution.window) == 0) return true;
    return !context.precision.allows_tf32 && is_winograd(convolution.wanted, best.algorithm) &&
           size_min(convolution.channels, convolution.filters) >= LEAST_WINOGRAD_CHANNELS;
}

static bool are_alike(const Convolution &a, const Convolution &b) {
    return a.type == b.type && a.wanted == b.wanted && a.pictures == b.pictures && a.channels == b.channels &&
           a.filters == b.filters && memcmp(&a.window, &b.window, sizeof a.window) == 0;
}

/* libcudnn loads each of these at the first call that needs it. Without the first it ends the process, and without the
 * others it only says that nothing is supported. */
static bool load_cudnn_parts(GpuContext &context) {
    for (const char *part : {"libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn_cnn.so.9"})
        if (!dlopen(part, RTLD_LAZY)) return fail(context, false, "starting cuDNN", dlerror());
    return true;
}

std::vector<Method> &convolver_methods(GpuContext &context, const Convolution &convolution) {
    if (!context.convolver) {
        context.convolver = new Convolver;
        if (load_cudnn_parts(context) && check(context, cudnnCreate(&context.convolver->handle), "starting cuDNN"))
            check(context, cudnnSetStream(context.convolver->handle, context.stream), "starting cuDNN");
    }
    for (KnownConvolution &entry : context.convolver->known)
        if (are_alike(entry.convolution, convolution)) return entry.methods;
    KnownConvolution &entry = context.convolver->known.emplace_back();
    entry.convolution = convolution;
    if (has_failed(context)) return entry.methods;
    std::vector<Method> firsts;
    add_methods(context, entry, false, entry.methods);
    add_methods(context, entry, true, firsts);
    bool go_before = !firsts.empty() && prefers_channels_first(context, convolution, firsts[0]);
    entry.methods.insert(go_before ? entry.methods.begin() : entry.methods.end(), firsts.begin(), firsts.end());
    return entry.methods;
}

void convolver_run(GpuContext &context, const Convolution &convolution, Method &method, void *x, void *kernel,
                   void *y) {
    static const float FLOATS[] = {0, 1};
    static const double DOUBLES[] = {0, 1};
    bool is_float = convolution.type != ELEMENT_FLOAT64;
    const void *zero = is_float ? (const void *)FLOATS : DOUBLES,
               *one = is_float ? (const void *)&FLOATS[1] : &DOUBLES[1];
    void *workspace = scratch_take(context, method.workspace_bytes);
    if (has_failed(context)) return;
    cudnnHandle_t handle = context.convolver->handle;
    const Descriptors &of = *method.descriptors;
    size_t bytes = (size_t)method.workspace_bytes;
    cudnnStatus_t status;
    if (convolution.wanted == Wanted::Y)
        status = cudnnConvolutionForward(handle, one, of.x, x, of.kernel, kernel, of.window,
                                         (cudnnConvolutionFwdAlgo_t)method.algorithm, workspace, bytes, zero, of.y, y);
    else if (convolution.wanted == Wanted::X)
        status = cudnnConvolutionBackwardData(handle, one, of.kernel, kernel, of.y, y, of.window,
                                              (cudnnConvolutionBwdDataAlgo_t)method.algorithm, workspace, bytes, zero,
                                              of.x, x);
    else
        status = cudnnConvolutionBackwardFilter(handle, one, of.x, x, of.y, y, of.window,
                                                (cudnnConvolutionBwdFilterAlgo_t)method.algorithm, workspace, bytes,
                                                zero, of.kernel, kernel);
    /* What has run once is kept to, whatever happens while it is captured. */
    method.was_refused = !context.is_capturing && is_refusal(status);
    if (!method.was_refused) check(context, status, "convolving with cuDNN");
}

void convolver_free(Convolver *convolver) {
    if (convolver && convolver->handle) cudnnDestroy(convolver->handle);
    delete convolver;
}
