/* The geometry of a window. A pixel is a place on its output side, a cell one on its input side, and a tap one in the
 * window. Pixels and cells are counted on through all the pictures. */
#pragma once

#include "engine/devices/cuda/module/kernels/launch.cuh"

namespace {

enum { NOWHERE = -1 };

struct WindowGeometry {
    struct Axis {
        Divisor input, output, size, stride, dilation;
        int64_t before;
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
                axis.output.peel(pixel) * axis.stride.size + axis.size.peel(tap) * axis.dilation.size - axis.before;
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
            int64_t along = axis.input.peel(cell) + axis.before - axis.size.peel(tap) * axis.dilation.size;
            if (along < 0 || axis.stride.peel(along) != 0 || along >= axis.output.size) return NOWHERE;
            pixel += along * stride;
            stride *= axis.output.size;
        }
        return cell * stride + pixel;
    }

    /* visit(tap, cell) for each of a pixel's cells, in order. A picture has under 2³¹ places. */
    template <class Visitor> __device__ void for_each_cell_under(int64_t pixel, Visitor visit) const {
        int starts[WINDOW_AXES];
#pragma unroll
        for (int i = WINDOW_AXES - 1; i >= 0; i--)
            starts[i] = (int)(axes[i].output.peel(pixel) * axes[i].stride.size - axes[i].before);
        auto along = [&](int i, int tap, int cell, auto next) {
            int size = (int)axes[i].size.size, length = (int)axes[i].input.size;
#pragma unroll 1
            for (int own = 0, place = starts[i]; own < size; own++, place += (int)axes[i].dilation.size)
                if (place >= 0 && place < length) next(tap * size + own, cell * length + place);
        };
        nest(along, [&](int tap, int cell) { visit(tap, pixel * cells + cell); });
    }

    /* visit(tap, pixel) for each pixel that has this cell. */
    template <class Visitor> __device__ void for_each_pixel_over(int64_t cell, Visitor visit) const {
        int places[WINDOW_AXES], lasts[WINDOW_AXES];
#pragma unroll
        for (int i = WINDOW_AXES - 1; i >= 0; i--) {
            places[i] = (int)(axes[i].input.peel(cell) + axes[i].before);
            lasts[i] = places[i] < 0 ? -1 : (int)lesser(axes[i].stride.quotient(places[i]), axes[i].output.size - 1);
        }
        auto along = [&](int i, int tap, int pixel, auto next) {
            int size = (int)axes[i].size.size, length = (int)axes[i].output.size;
#pragma unroll 1
            for (int own = lasts[i]; own >= 0; own--) {
                int64_t own_tap = places[i] - own * (int)axes[i].stride.size;
                bool is_between_taps = axes[i].dilation.peel(own_tap) != 0;
                if (own_tap >= size) break;
                if (!is_between_taps) next(tap * size + (int)own_tap, pixel * length + own);
            }
        };
        nest(along, [&](int tap, int pixel) { visit(tap, cell * pixels + pixel); });
    }

    /* along(axis, tap, place, next) loops over one axis, and calls next with the tap and the place so far. */
    template <class Loop, class Visitor> static __device__ void nest(Loop along, Visitor visit) {
        along(0, 0, 0, [&](int plane_tap, int plane) {
            along(1, plane_tap, plane, [&](int line_tap, int line) { along(2, line_tap, line, visit); });
        });
    }
};

} // namespace
