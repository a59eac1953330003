/* A product's vectors run along the filters of one group, and a narrow group leaves them mostly empty. Here they run
 * across the groups instead, and every multiplication is of one element by one.
 *
 * The output is made a strip at a time, which is one vector of its channels. First the strip's inputs are staged: each
 * cell of a padded picture gets a vector for each channel of a group, in which every output finds its own group's. An
 * output is then a sum of terms, each a vector of weights times the staged vector at a fixed distance.
 *
 * The transpose is such a sum too, from the window's output side to its input side. With a stride, its outputs fall
 * into phases, by their place modulo the stride, and each phase has only some of the taps. */
#include "engine/devices/cpu/kernels/depthwise.h"

#include "engine/devices/cpu/kernels/epilogue.h"

enum {
    MOST_GROUP_INPUTS = 16, /* staging costs their square */
    TILE_PIXELS = 8,
    TILE_TERMS = 9,
    BLOCK_PIXELS = 64, /* so few that their staged inputs stay in the first cache for all the terms */
};

typedef struct {
    int64_t staged; /* in vectors: where its window starts */
    int64_t output; /* in elements */
} Pixel;

typedef struct {
    int64_t staged; /* in vectors, from the window's start */
    int64_t kernel; /* in elements, to which each output adds its own kernel_offset */
} Term;

typedef struct {
    int64_t first_pixel, end_pixel, first_term, end_term;
} Phase;

typedef struct {
    WindowAxis window;
    int64_t inputs, outputs, phases;
    int64_t lead, step; /* of the staged picture: the zeros before the inputs, and the vectors between neighbours */
} Axis;

typedef struct {
    bool is_transposed;
    int64_t inputs, outputs, group_inputs, group_outputs; /* channels */
    int64_t pictures, input_size, output_size;
    Axis axes[WINDOW_AXES];
    int64_t phase_count, term_count;
    Phase *phases;
    Pixel *pixels;
    Term *terms;
    Vector *staged;
} Stencil;

/* Returns the length of the staged picture. */
static int64_t measure_axis(Axis *axis, WindowAxis window, bool is_transposed) {
    int64_t span = (window.size - 1) * window.dilation;
    if (!is_transposed) {
        *axis = (Axis){window, window.input, window.output, .phases = 1, .lead = window.before};
        return size_max((window.output - 1) * window.stride + span + 1, window.before + window.input);
    }
    *axis = (Axis){window, window.output, window.input, .phases = size_min(window.stride, window.input),
                   .lead = size_divide_up(size_max(0, span - window.before), window.stride)};
    return axis->lead + size_max(window.output, (window.input - 1 + window.before) / window.stride + 1);
}

static Pixel *list_pixels(const Stencil *stencil, const int64_t starts[WINDOW_AXES], Pixel *pixel) {
    const Axis *axes = stencil->axes;
    int64_t steps[WINDOW_AXES], gaps[WINDOW_AXES]; /* between a phase's pixels: among the staged, and the outputs */
    for (int i = 0; i < WINDOW_AXES; i++) {
        steps[i] = axes[i].step * (stencil->is_transposed ? 1 : axes[i].window.stride);
        gaps[i] = stencil->is_transposed ? axes[i].window.stride : 1;
    }
    for (int64_t z = starts[0], plane = 0; z < axes[0].outputs; z += gaps[0], plane += steps[0])
        for (int64_t y = starts[1], line = plane; y < axes[1].outputs; y += gaps[1], line += steps[1])
            for (int64_t x = starts[2], cell = line; x < axes[2].outputs; x += gaps[2], cell += steps[2])
                *pixel++ = (Pixel){cell, ((z * axes[1].outputs + y) * axes[2].outputs + x) * stencil->outputs};
    return pixel;
}

/* The tap's distance from the window's start; −1 if the phase does not have it. */
static int64_t place_tap(const Stencil *stencil, const int64_t starts[WINDOW_AXES], int64_t tap) {
    int64_t distance = 0;
    for (int i = WINDOW_AXES - 1; i >= 0; tap /= stencil->axes[i--].window.size) {
        const Axis *axis = &stencil->axes[i];
        int64_t cells = tap % axis->window.size * axis->window.dilation;
        if (stencil->is_transposed) {
            int64_t reached = starts[i] + axis->window.before - cells;
            if (reached % axis->window.stride != 0) return -1;
            cells = axis->lead + reached / axis->window.stride;
        }
        distance += cells * axis->step;
    }
    return distance;
}

/* The kernel is [taps, channels of a group, filters], and a transpose's inputs are the filters. */
static Term *list_terms(const Stencil *stencil, const int64_t starts[WINDOW_AXES], Term *term) {
    int64_t tap_size = stencil->group_inputs * stencil->outputs;
    int64_t input_step = stencil->is_transposed ? 1 : stencil->outputs;
    for (int64_t tap = 0; tap < stencil->term_count / stencil->group_inputs; tap++) {
        int64_t distance = place_tap(stencil, starts, tap);
        for (int64_t input = 0; distance >= 0 && input < stencil->group_inputs; input++)
            *term++ = (Term){distance + input, tap * tap_size + input * input_step};
    }
    return term;
}

static int64_t kernel_offset(const Stencil *stencil, int64_t output) {
    if (!stencil->is_transposed) return output;
    return output % stencil->group_outputs * stencil->inputs + output / stencil->group_outputs * stencil->group_inputs;
}

static void list_phases(const Stencil *stencil) {
    Phase phase = {0};
    for (int64_t index = 0; index < stencil->phase_count; index++) {
        int64_t starts[WINDOW_AXES], rest = index;
        for (int i = WINDOW_AXES - 1; i >= 0; rest /= stencil->axes[i--].phases)
            starts[i] = rest % stencil->axes[i].phases;
        phase.first_pixel = phase.end_pixel;
        phase.first_term = phase.end_term;
        phase.end_pixel = list_pixels(stencil, starts, stencil->pixels + phase.first_pixel) - stencil->pixels;
        phase.end_term = list_terms(stencil, starts, stencil->terms + phase.first_term) - stencil->terms;
        stencil->phases[index] = phase;
    }
}

static bool has_narrow_groups(const Call *call, const Value *input, const Value *output) {
    int64_t groups = call->op->attributes.window.groups;
    return groups > 1 && width_of(output) / groups <= VECTOR_WIDTH / 2 && width_of(input) / groups <= MOST_GROUP_INPUTS;
}

static Stencil open_stencil(Call *call, const Value *input, const Value *output, bool is_transposed) {
    const Window *window = &call->op->attributes.window;
    Stencil stencil = {
        .is_transposed = is_transposed,
        .inputs = width_of(input),
        .outputs = width_of(output),
        .group_inputs = width_of(input) / window->groups,
        .group_outputs = width_of(output) / window->groups,
        .pictures = tensors_of(call, input),
        .input_size = shape_count(input->shape),
        .output_size = shape_count(output->shape),
        .phase_count = 1,
    };
    int64_t staged_count = stencil.term_count = stencil.group_inputs;
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        int64_t length = measure_axis(&stencil.axes[i], window->axes[i], is_transposed);
        stencil.axes[i].step = staged_count;
        staged_count = size_multiply(staged_count, length);
        stencil.phase_count *= stencil.axes[i].phases;
        stencil.term_count *= window->axes[i].size;
    }
    stencil.phases = take_scratch(call, stencil.phase_count, sizeof(Phase));
    stencil.pixels = take_scratch(call, stencil.output_size / stencil.outputs, sizeof(Pixel));
    stencil.terms = take_scratch(call, stencil.term_count, sizeof(Term));
    stencil.staged = take_scratch(call, staged_count, sizeof(Vector));
    if (is_sizing(call)) return stencil;
    list_phases(&stencil);
    memset(stencil.staged, 0, (size_t)staged_count * sizeof(Vector));
    return stencil;
}

/* The inputs of one strip: `count` channels from `first` on, among which each output's group starts at its index. */
typedef struct {
    int64_t first, count;
    VectorMask indices;
} StripInputs;

static StripInputs find_inputs(const Stencil *stencil, int64_t strip) {
    StripInputs inputs = {strip / stencil->group_outputs * stencil->group_inputs};
    int64_t index = 0, member = strip % stencil->group_outputs;
    for (int64_t i = 0; i < vector_part(stencil->outputs - strip); i++) {
        inputs.indices[i] = (RealBits)index;
        inputs.count = index + stencil->group_inputs;
        if (++member < stencil->group_outputs) continue;
        member = 0;
        index += stencil->group_inputs;
    }
    return inputs;
}

static void stage_line(const Stencil *stencil, const StripInputs *inputs, const real *line, Vector *staged) {
    int64_t cells = stencil->axes[WINDOW_AXES - 1].inputs, stride = stencil->inputs, depth = stencil->group_inputs;
    if (depth == 1 && stencil->group_outputs == 1) {
        for (int64_t cell = 0, part = inputs->count; cell < cells; cell++)
            staged[cell] = vector_load_part(line + cell * stride, part);
        return;
    }
    for (int64_t input = 0; input < depth; input++) {
        for (int64_t at = 0; at < inputs->count; at += VECTOR_WIDTH) {
            VectorMask indices = inputs->indices + (RealBits)(input - at);
            VectorMask is_here = (VectorMask)(indices < VECTOR_WIDTH);
            int64_t part = vector_part(inputs->count - at);
            for (int64_t cell = 0; cell < cells; cell++) {
                Vector *to = &staged[cell * depth + input];
                Vector picked = vector_permute(vector_load_part(line + cell * stride + at, part), indices);
                *to = at == 0 ? picked : vector_select(is_here, picked, *to);
            }
        }
    }
}

static void stage(const Stencil *stencil, const real *picture, int64_t strip) {
    const Axis *axes = stencil->axes;
    StripInputs inputs = find_inputs(stencil, strip);
    for (int64_t z = axes[0].lead; z < axes[0].lead + axes[0].inputs; z++)
        for (int64_t y = axes[1].lead; y < axes[1].lead + axes[1].inputs; y++) {
            stage_line(stencil, &inputs, picture + inputs.first,
                       stencil->staged + z * axes[0].step + y * axes[1].step + axes[2].lead * axes[2].step);
            picture += axes[2].inputs * stencil->inputs;
        }
}

/* As [strips, terms]. */
static void pack_weights(const Stencil *stencil, const real *kernel, Vector *weights) {
    int64_t used_terms = stencil->phases[stencil->phase_count - 1].end_term;
    memset(weights, 0, (size_t)(size_round_up(stencil->outputs, VECTOR_WIDTH) * stencil->term_count) * sizeof(real));
    for (int64_t output = 0; output < stencil->outputs; output++) {
        const real *own = kernel + kernel_offset(stencil, output);
        Vector *strip = weights + output / VECTOR_WIDTH * stencil->term_count;
        for (int64_t term = 0; term < used_terms; term++)
            strip[term][output % VECTOR_WIDTH] = own[stencil->terms[term].kernel];
    }
}

/* A tile that runs past the last pixel repeats it. */
static void sum_terms(const Stencil *stencil, Phase phase, const Vector *weights, VectorEpilogue epilogue, real *y) {
    const Term *terms = stencil->terms;
    const Pixel *pixels = stencil->pixels;
    for (int64_t first = phase.first_pixel; first < phase.end_pixel; first += TILE_PIXELS) {
        const Vector *windows[TILE_PIXELS];
        Vector sums[TILE_PIXELS];
        UNROLL
        for (int i = 0; i < TILE_PIXELS; i++) {
            Pixel pixel = pixels[size_min(first + i, phase.end_pixel - 1)];
            windows[i] = stencil->staged + pixel.staged;
            sums[i] = vector_of(0);
            __builtin_prefetch(y + pixel.output, 1);
        }
        for (int64_t term = phase.first_term; term < phase.end_term; term++) {
            UNROLL
            for (int i = 0; i < TILE_PIXELS; i++)
                sums[i] += weights[term] * windows[i][terms[term].staged];
        }
        UNROLL
        for (int i = 0; i < TILE_PIXELS; i++)
            if (first + i < phase.end_pixel) epilogue_store(&epilogue, sums[i], y, pixels[first + i].output);
    }
}

bool depthwise_convolve(Call *call, bool is_transposed) {
    if (!has_narrow_groups(call, call->op->inputs[0], call->op->outputs[0])) return false;
    Stencil stencil = open_stencil(call, call->op->inputs[0], call->op->outputs[0], is_transposed);
    int64_t strips = size_divide_up(stencil.outputs, VECTOR_WIDTH);
    Vector *weights = take_scratch(call, size_multiply(strips, stencil.term_count), sizeof *weights);
    if (is_sizing(call)) return true;
    pack_weights(&stencil, call->inputs[1], weights);
    for (int64_t picture = 0; picture < stencil.pictures; picture++) {
        for (int64_t strip = 0; strip < stencil.outputs; strip += VECTOR_WIDTH) {
            int64_t start = picture * stencil.output_size + strip;
            VectorEpilogue epilogue =
                epilogue_load(epilogue_from(epilogue_of(call), strip, start), 0, vector_part(stencil.outputs - strip));
            stage(&stencil, (const real *)call->inputs[0] + picture * stencil.input_size, strip);
            for (const Phase *phase = stencil.phases; phase < stencil.phases + stencil.phase_count; phase++)
                sum_terms(&stencil, *phase, weights + strip / VECTOR_WIDTH * stencil.term_count, epilogue,
                          (real *)call->outputs[0] + start);
        }
    }
    finish_activation(call);
    return true;
}

/* Adds a block of pixels to a strip of the kernel's gradient. A tile that runs past the last term repeats it. */
static void sum_pixels(const Stencil *stencil, const Pixel *pixels, int64_t count, const real *dy, real *dkernel,
                       int64_t part) {
    Vector slopes[BLOCK_PIXELS];
    for (int64_t pixel = 0; pixel < count; pixel++)
        slopes[pixel] = vector_load_part(dy + pixels[pixel].output, part);
    for (int64_t first = 0; first < stencil->term_count; first += TILE_TERMS) {
        const Vector *inputs[TILE_TERMS];
        Vector sums[TILE_TERMS];
        UNROLL
        for (int i = 0; i < TILE_TERMS; i++) {
            inputs[i] = stencil->staged + stencil->terms[size_min(first + i, stencil->term_count - 1)].staged;
            sums[i] = vector_of(0);
        }
        for (int64_t pixel = 0; pixel < count; pixel++) {
            UNROLL
            for (int i = 0; i < TILE_TERMS; i++)
                sums[i] += slopes[pixel] * inputs[i][pixels[pixel].staged];
        }
        UNROLL
        for (int i = 0; i < TILE_TERMS; i++) {
            if (first + i >= stencil->term_count) continue;
            real *to = dkernel + stencil->terms[first + i].kernel;
            vector_store_part(to, vector_load_part(to, part) + sums[i], part);
        }
    }
}

bool depthwise_kernel_grad(Call *call) {
    if (!has_narrow_groups(call, call->op->inputs[0], call->op->inputs[1])) return false;
    Stencil stencil = open_stencil(call, call->op->inputs[0], call->op->inputs[1], false);
    if (is_sizing(call)) return true;
    real *dkernel = begin_sum(call, 0);
    int64_t pixels = stencil.output_size / stencil.outputs;
    for (int64_t picture = 0; picture < stencil.pictures; picture++) {
        const real *dy = (const real *)call->inputs[1] + picture * stencil.output_size;
        for (int64_t strip = 0; strip < stencil.outputs; strip += VECTOR_WIDTH) {
            stage(&stencil, (const real *)call->inputs[0] + picture * stencil.input_size, strip);
            for (int64_t first = 0; first < pixels; first += BLOCK_PIXELS)
                sum_pixels(&stencil, stencil.pixels + first, size_min(BLOCK_PIXELS, pixels - first), dy + strip,
                           dkernel + strip, vector_part(stencil.outputs - strip));
        }
    }
    return true;
}
