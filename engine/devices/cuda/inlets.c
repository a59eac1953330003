/* How rows reach the GPU: from a copy of their source that it keeps, or else through the queue with each slice. Both
 * hold the elements as the source does, so the bits do not depend on which it is. */
#include "engine/base/memory.h"
#include "engine/devices/cuda/internal.h"

#include <string.h>

/* The rule's buffers come later than the data. */
enum { LATER_FLAT_BUFFERS = RULE_MAX_STATES + 1 };

static Copy **find_copy(Gpu *gpu, const void *original, int64_t bytes) {
    Copy **copy = &gpu->copies;
    while (*copy && ((*copy)->original != original || (*copy)->bytes != bytes))
        copy = &(*copy)->next;
    return copy;
}

static void *share_copy(Gpu *gpu, const void *original, int64_t bytes) {
    Copy **copy = find_copy(gpu, original, bytes);
    if (!*copy) {
        void *memory = gpu->module->allocate(gpu->context, bytes);
        if (!memory) return NULL;
        gpu->module->upload(gpu->context, memory, original, bytes);
        *copy = memory_alloc(1, sizeof **copy);
        **copy = (Copy){original, bytes, memory};
    }
    (*copy)->users++;
    return (*copy)->memory;
}

static void drop_copy(Gpu *gpu, const void *memory) {
    for (Copy **link = &gpu->copies; memory && *link; link = &(*link)->next) {
        Copy *copy = *link;
        if (copy->memory != memory) continue;
        if (--copy->users > 0) return;
        *link = copy->next;
        gpu->module->release(copy->memory);
        free(copy);
        return;
    }
}

void runner_drop_copies(Runner *runner) {
    for (Inlet *inlet = runner->inlets; inlet < runner->inlets + runner->plan->input_count; inlet++) {
        drop_copy(runner->gpu, inlet->copy.elements);
        drop_copy(runner->gpu, inlet->copy.starts);
        drop_copy(runner->gpu, inlet->copy.indices);
        inlet->kept = NULL;
        inlet->copy = (Source){0};
    }
}

/* The bytes of a source's arrays. */
typedef struct {
    int64_t elements, starts, indices;
} Extent;

static Extent extent_of(const Source *source, int64_t rows, int64_t elements) {
    Extent extent = {elements * element_bytes(source->type)};
    if (!source->starts) return extent;
    return (Extent){extent.elements, (rows + 1) * (int64_t)sizeof(int64_t), elements * (int64_t)sizeof(int32_t)};
}

static bool has_room(const Runner *runner, Extent extent) {
    const Plan *plan = runner->plan;
    int64_t later = GPU_RESERVE_BYTES + plan->scratch_offset + LATER_FLAT_BUFFERS * variables_bytes(plan->variables);
    return extent.elements + extent.starts + extent.indices + later <=
           runner->gpu->module->free_bytes(runner->gpu->context);
}

void runner_keep(Runner *runner, const Source *feed, int64_t rows) {
    Gpu *gpu = runner->gpu;
    runner_drop_copies(runner);
    for (Inlet *inlet = runner->inlets; rows > 0 && inlet < runner->inlets + runner->plan->input_count; inlet++) {
        const Source *source = &feed[inlet->value->slot];
        int64_t width = shape_count(inlet->value->shape);
        Extent extent = extent_of(
            source, rows, source->starts ? source->starts[rows] : (rows - 1) * source_stride(source, width) + width);
        if (!*find_copy(gpu, source->elements, extent.elements) && !has_room(runner, extent)) continue;
        inlet->kept = source;
        inlet->copy = *source;
        inlet->copy.elements = share_copy(gpu, source->elements, extent.elements);
        if (!source->starts) continue;
        inlet->copy.starts = share_copy(gpu, source->starts, extent.starts);
        inlet->copy.indices = share_copy(gpu, source->indices, extent.indices);
    }
    runner_wait(runner);
}

static Extent extent_of_rows(const Source *source, int64_t width, RowSet rows) {
    int64_t elements = source->starts ? 0 : rows.count * width;
    for (int64_t i = 0; source->starts && i < rows.count; i++)
        elements += source->starts[row_set_at(rows, i) + 1] - source->starts[row_set_at(rows, i)];
    return extent_of(source, rows.count, elements);
}

int64_t inlets_bytes(const Runner *runner, const Source *feed, RowSet rows) {
    int64_t bytes = queue_room_for(runner->plan->input_count * (int64_t)sizeof(GpuInput)) +
                    (rows.list ? queue_room_for(rows.count * (int64_t)sizeof *rows.list) : 0);
    for (const Inlet *inlet = runner->inlets; inlet < runner->inlets + runner->plan->input_count; inlet++) {
        const Source *source = &feed[inlet->value->slot];
        if (inlet->kept == source) continue;
        Extent extent = extent_of_rows(source, shape_count(inlet->value->shape), rows);
        bytes += queue_room_for(extent.elements) + queue_room_for(extent.starts) + queue_room_for(extent.indices);
    }
    return bytes;
}

static Source send_dense(Queue *queue, const Source *source, int64_t width, RowSet rows) {
    int64_t size = element_bytes(source->type), stride = source_stride(source, width) * size;
    Parcel elements = queue_take(queue, rows.count * width * size);
    for (int64_t i = 0; i < rows.count; i++)
        memcpy((char *)elements.here + i * width * size, (const char *)source->elements + row_set_at(rows, i) * stride,
               (size_t)(width * size));
    return (Source){source->type, elements.there, source->scale, source->has_gaps};
}

static Source send_sparse(Queue *queue, const Source *source, RowSet rows) {
    Extent extent = extent_of_rows(source, 0, rows);
    Parcel elements = queue_take(queue, extent.elements), starts = queue_take(queue, extent.starts),
           indices = queue_take(queue, extent.indices);
    int64_t size = element_bytes(source->type), *start = starts.here;
    *start = 0;
    for (int64_t i = 0; i < rows.count; i++, start++) {
        int64_t first = source->starts[row_set_at(rows, i)], count = source->starts[row_set_at(rows, i) + 1] - first;
        memcpy((char *)elements.here + *start * size, (const char *)source->elements + first * size,
               (size_t)(count * size));
        memcpy((int32_t *)indices.here + *start, source->indices + first, (size_t)count * sizeof(int32_t));
        start[1] = *start + count;
    }
    return (Source){source->type, elements.there, .starts = starts.there, .indices = indices.there};
}

static RowSet send_list(Queue *queue, RowSet rows) {
    if (!rows.list) return rows;
    Parcel list = queue_take(queue, rows.count * (int64_t)sizeof *rows.list);
    memcpy(list.here, rows.list + rows.first, (size_t)rows.count * sizeof *rows.list);
    return (RowSet){list.there, 0, rows.count};
}

const GpuInput *inlets_write(Runner *runner, const Source *feed, RowSet rows) {
    Queue *queue = &runner->gpu->queue;
    Parcel inputs = queue_take(queue, runner->plan->input_count * (int64_t)sizeof(GpuInput));
    RowSet listed = send_list(queue, rows);
    bool is_streamed = false;
    for (int i = 0; i < runner->plan->input_count; i++) {
        const Inlet *inlet = &runner->inlets[i];
        const Source *source = &feed[inlet->value->slot];
        GpuInput *input = (GpuInput *)inputs.here + i;
        *input = (GpuInput){inlet->copy, listed, shape_count(inlet->value->shape), inlet->destination};
        if (inlet->kept == source) continue;
        input->source =
            source->starts ? send_sparse(queue, source, rows) : send_dense(queue, source, input->width, rows);
        input->rows = (RowSet){NULL, 0, rows.count};
        is_streamed = true;
    }
    runner->gpu->tally.streamed += is_streamed;
    return inputs.there;
}
