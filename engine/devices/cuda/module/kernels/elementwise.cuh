/* Activations, arithmetic and dropout. Each may work in place. */
#pragma once

#include "engine/devices/cuda/module/kernels/columns.cuh"

namespace {

/* softmax(x)[i] = exp(x[i] − top) / sum */
struct Softmax {
    real top, sum;

    /* For a whole warp. */
    __device__ Softmax(Tensor x, int64_t width, int thread) : top(x[0]), sum(0) {
        for (int64_t i = thread; i < width; i += WARP)
            top = x[i] > top ? x[i] : top;
        top = warp_max(top);
        for (int64_t i = thread; i < width; i += WARP)
            sum += real_exp(x[i] - top);
        sum = warp_sum(sum);
        __syncwarp();
    }
    __device__ real of(real x) const {
        return real_exp(x - top) / sum;
    }
};

void softmax_rows(const Task &task, Tensor x) {
    Tensor y = task.any_output(0);
    int64_t width = width_of(task.op.outputs[0]);
    for_each_row(task, task.height(task.op.outputs[0]), [=] __device__(int64_t row, int thread) {
        Softmax softmax(x + row * width, width, thread);
        for (int64_t at = row * width + thread; at < (row + 1) * width; at += WARP)
            y.set(at, softmax.of(x[at]));
    });
}

/* Ends a kernel that fuses the activation. */
void finish_activation(const Task &task) {
    if (task.op.attributes.activation == ACTIVATION_SOFTMAX) softmax_rows(task, task.any_output(0));
}

/* result = activation(x + bias), or 0 beyond x's width. The bias may be absent. */
template <int N> struct Conversion {
    Tensor x, bias, result;
    int64_t x_width;
    Activation activation;

    __device__ Fetched<N> fetch(int64_t row, int64_t column) const {
        return column < x_width ? x.fetch<N>(row * x_width + column) : Fetched<N>{};
    }
    __device__ auto filler(int64_t column) const {
        Vector<N> shifts = column < x_width ? bias.load_or<N>(column, 0) : Vector<N>{};
        return [=](const Fetched<N> &fetched) {
            if (column >= x_width) return Vector<N>{};
            Vector<N> own = x.decode(fetched);
            return vector_of<N>([&](int i) { return activate(activation, own[i] + shifts[i]); });
        };
    }
};

template <int N> void convert_by(const Task &task, Tensor x, int64_t x_width, Tensor bias, Activation activation) {
    const Value *y = task.op.outputs[0];
    fill_vectors<N>(task, task.height(y), width_of(y), Conversion<N>{x, bias, task.any_output(0), x_width, activation});
}

void convert(const Task &task) {
    int64_t x_width = width_of(task.op.inputs[0]);
    BY_VECTORS(x_width | width_of(task.op.outputs[0]), convert_by, task, task.any_input(0), x_width, task.any_input(1),
               task.op.attributes.activation);
    finish_activation(task);
}

/* For a first output that a library has written. The bias may be absent. */
void add_bias_and_activate(const Task &task, Tensor bias, Activation activation) {
    int64_t width = width_of(task.op.outputs[0]);
    if (!bias && (activation == ACTIVATION_LINEAR || activation == ACTIVATION_SOFTMAX)) return;
    BY_VECTORS(width, convert_by, task, task.any_output(0), width, bias, activation);
}

/* y = formula(a, b), element by element. b may be absent. */
template <int N, class Formula> struct Pointwise {
    Tensor a, b, y;
    Formula formula;

    __device__ void operator()(int64_t vector) const {
        Fetched<N> first = a.fetch<N>(vector * N), second = b.fetch_any<N>(vector * N);
        Vector<N> left = a.decode(first), right = b.decode(second);
        y.store(vector * N, vector_of<N>([&](int i) { return formula(left[i], right[i]); }));
    }
};

template <int N, class Formula> void map_by(const Task &task, Tensor a, Tensor b, Formula formula) {
    for_each(task, task.count(task.op.outputs[0]) / N, Pointwise<N, Formula>{a, b, task.any_output(0), formula});
}

template <class Formula> void map(const Task &task, Tensor a, Tensor b, Formula formula) {
    BY_VECTORS(task.count(task.op.outputs[0]), map_by, task, a, b, formula);
}

/* Without a second input it is the activation alone. */
void add(const Task &task) {
    Activation kind = task.op.attributes.activation;
    map(task, task.any_input(0), task.any_input(1), [=] __device__(real a, real b) { return activate(kind, a + b); });
    finish_activation(task);
}

void activation(const Task &task) {
    if (task.op.attributes.activation == ACTIVATION_SOFTMAX) return softmax_rows(task, task.any_input(0));
    add(task);
}

void softmax_grad(const Task &task) {
    Tensor dy = task.any_input(0), y = task.any_input(1), dx = task.any_output(0);
    int64_t width = width_of(task.op.inputs[0]);
    for_each_row(task, task.height(task.op.inputs[0]), [=] __device__(int64_t row, int thread) {
        real mean = 0;
        for (int64_t at = row * width + thread; at < (row + 1) * width; at += WARP)
            mean += y[at] * dy[at];
        mean = warp_sum(mean);
        for (int64_t at = row * width + thread; at < (row + 1) * width; at += WARP)
            dx.set(at, y[at] * (dy[at] - mean));
    });
}

/* The sums down the columns of dy or, if there is a dx, of what that gets from dy through the activation. */
struct ColumnSum {
    Accumulator totals;
    int64_t height, width;
    Tensor dy, known, dx;
    Activation activation = ACTIVATION_LINEAR;
};

template <int N> struct ColumnTerms : ColumnSum {
    __device__ Pair<Fetched<N>> fetch(int64_t row, int64_t column) const {
        return {dy.fetch<N>(row * width + column), known.fetch_any<N>(row * width + column)};
    }
    __device__ auto terms(int64_t column) const {
        return [=](int64_t row, const Pair<Fetched<N>> &fetched) {
            Vector<N> slopes = dy.decode(fetched.first), own = known.decode(fetched.second);
            slopes = vector_of<N>([&](int i) { return take_back(activation, own[i], slopes[i]); });
            if (dx) dx.store(row * width + column, slopes);
            return Pair<Vector<N>>{slopes};
        };
    }
    __device__ void finish(int64_t column, Pair<double> sums) const {
        totals.put(column, (real)sums.first);
    }
};

template <int N> void sum_down_by(GpuContext &context, const ColumnSum &sum) {
    sum_vectors<N>(context, sum.height, sum.width, ColumnTerms<N>{sum});
}

void sum_down(GpuContext &context, const ColumnSum &sum) {
    BY_VECTORS(sum.width, sum_down_by, context, sum);
}

/* To the task's first output, with the column sums in its second if it has one. */
void take_back_and_sum(const Task &task, Tensor dy, Tensor known, Activation kind) {
    const Value *dx = task.op.outputs[0];
    if (task.op.outputs[1])
        return sum_down(task,
                        {Accumulator(task, 1), task.height(dx), width_of(dx), dy, known, task.any_output(0), kind});
    map(task, dy, known, [=] __device__(real slope, real own) { return take_back(kind, own, slope); });
}

void activation_grad(const Task &task) {
    if (task.op.attributes.activation == ACTIVATION_SOFTMAX) return softmax_grad(task);
    take_back_and_sum(task, task.any_input(0), task.any_input(1), task.op.attributes.activation);
}

void accumulate(const Task &task) {
    const real *x = task.input(0);
    Accumulator total(task, 0);
    for_each(task, task.count(task.op.inputs[0]), [=] __device__(int64_t i) { total.put(i, x[i]); });
}

void multiply(const Task &task) {
    map(task, task.any_input(0), task.any_input(1), [] __device__(real a, real b) { return a * b; });
}

void scale(const Task &task) {
    real factor = (real)task.op.attributes.factor;
    map(task, task.any_input(0), Tensor(), [=] __device__(real x, real) { return factor * x; });
}

void dropout(const Task &task) {
    Tensor x = task.any_input(0);
    const StreamState *state = task.context.state;
    real gain = (real)(1 / (1 - task.op.attributes.rate));
    uint32_t threshold = (uint32_t)(task.op.attributes.rate * 0x1p32);
    uint64_t stream = task.op.attributes.stream;
    int64_t count = task.count(task.op.inputs[0]);
    Divisor width = count / task.rows;
    fill(task, task.any_output(0), count, [=] __device__(int64_t i) {
        const Chunk &chunk = state->arguments->chunk;
        int64_t row = i, element = width.peel(row);
        uint64_t key = row_random_key(chunk.random_key, stream, chunk.place + row);
        return dropout_keeps(key, (uint32_t)element, threshold) ? gain * x[i] : 0;
    });
}

} // namespace
