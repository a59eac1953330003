/* The geometry of a window. A pixel is a place on its output side, a cell one on its input side, and a tap one in the
 * window. Pixels and cells are counted on through all the pictures. */
#pragma once

#include "engine/devices/cuda/module/kernels/launch.cuh"

namespace {

enum { NOWHERE = -1 };

struct WindowGeometry {
    struct Axis {
        Divisor input, output, size, stride;
        int64_t dilation, before;
    } axes[WINDOW_AXES];
    int64_t cells = 1, pixels = 1, taps = 1; /* of one picture */

    explicit WindowGeometry(const Window &window) {
        for (int i = 0; i < WINDOW_AXES; i++) {
            const WindowAxis &axis = window.axes[i];
            axes[i] = {axis.input, axis.output, axis.size, axis.stride, axis.dilation, axis.before};
            cells *= axis.input;
            pixels *= axis.output;
            taps *= axis.size;
        }
    }

    __device__ int64_t cell_under(int64_t pixel, int64_t tap) const {
        int64_t cell = 0, stride = 1;
#pragma unroll
        for (int i = WINDOW_AXES - 1; i >= 0; i--) {
            const Axis &axis = axes[i];
            int64_t along =
                axis.output.peel(pixel) * axis.stride.size + axis.size.peel(tap) * axis.dilation - axis.before;
            if (along < 0 || along >= axis.input.size) return NOWHERE;
            cell += along * stride;
            stride *= axis.input.size;
        }
        return pixel * stride + cell;
    }

    __device__ int64_t pixel_over(int64_t cell, int64_t tap) const {
        int64_t pixel = 0, stride = 1;
#pragma unroll
        for (int i = WINDOW_AXES - 1; i >= 0; i--) {
            const Axis &axis = axes[i];
            int64_t along = axis.input.peel(cell) + axis.before - axis.size.peel(tap) * axis.dilation;
            if (along < 0 || axis.stride.peel(along) != 0 || along >= axis.output.size) return NOWHERE;
            pixel += along * stride;
            stride *= axis.output.size;
        }
        return cell * stride + pixel;
    }
};

} // namespace
