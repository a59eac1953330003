#include "engine/devices/cuda/module/inputs.h"

#include <algorithm>
#include <cstring>

/* The bytes of a source's arrays. */
struct Extent {
    int64_t elements, starts, indices;
};

static Extent extent_of(const Source &source, int64_t rows, int64_t elements) {
    int64_t bytes = elements * element_bytes(source.type);
    if (!source.starts) return {bytes};
    return {bytes, (rows + 1) * (int64_t)sizeof(int64_t), elements * (int64_t)sizeof(int32_t)};
}

/* Of all the contexts, so that the folds of a job share one copy of its rows. The ExclusiveLock guards it. */
static std::vector<std::weak_ptr<ResidentArray>> residents;

static std::shared_ptr<ResidentArray> find_resident(const void *original, int64_t bytes) {
    for (const auto &entry : residents)
        if (auto array = entry.lock(); array && array->original == original && array->bytes == bytes) return array;
    return nullptr;
}

static void *make_resident(GpuContext &context, InputBinding &input, const void *original, int64_t bytes) {
    auto array = find_resident(original, bytes);
    if (!array) {
        array.reset(new ResidentArray{original, bytes, GpuMemory<void>(allocate(context, bytes))});
        copy_async(context, array->memory.get(), original, bytes, cudaMemcpyHostToDevice);
        auto is_gone = [](const auto &entry) { return entry.expired(); };
        residents.erase(std::remove_if(residents.begin(), residents.end(), is_gone), residents.end());
        if (!has_failed(context)) residents.push_back(array);
    }
    input.arrays.push_back(array);
    return array->memory.get();
}

void input_keep(GpuContext &context, InputBinding &input, const Source *feed, int64_t rows, int64_t spare_bytes) {
    input = {input.value, input.destination};
    if (rows == 0) return;
    const Source &source = feed[input.value->slot];
    int64_t width = value_run_length(input.value, 0);
    int64_t elements = source.starts ? source.starts[rows] : (rows - 1) * source_stride(&source, width) + width;
    Extent extent = extent_of(source, rows, elements);
    if (!find_resident(source.elements, extent.elements) &&
        extent.elements + extent.starts + extent.indices + spare_bytes > free_bytes(context))
        return;
    input.kept = &source;
    input.copy = source;
    input.copy.elements = make_resident(context, input, source.elements, extent.elements);
    if (!source.starts) return;
    input.copy.starts = (int64_t *)make_resident(context, input, source.starts, extent.starts);
    input.copy.indices = (int32_t *)make_resident(context, input, source.indices, extent.indices);
}

static Extent extent_of_rows(const Source &source, int64_t width, RowSet rows) {
    int64_t elements = source.starts ? 0 : rows.count * width;
    for (int64_t i = 0; source.starts && i < rows.count; i++)
        elements += source.starts[row_set_at(rows, i) + 1] - source.starts[row_set_at(rows, i)];
    return extent_of(source, rows.count, elements);
}

int64_t inputs_staged_bytes(const std::vector<InputBinding> &inputs, const Source *feed, RowSet rows) {
    int64_t bytes = StagingBuffer::room_for((int64_t)(inputs.size() * sizeof(GpuInput)));
    if (rows.list) bytes += StagingBuffer::room_for(rows.count * (int64_t)sizeof *rows.list);
    for (const InputBinding &input : inputs) {
        const Source &source = feed[input.value->slot];
        if (input.kept == &source) continue;
        Extent extent = extent_of_rows(source, value_run_length(input.value, 0), rows);
        for (int64_t part : {extent.elements, extent.starts, extent.indices})
            bytes += StagingBuffer::room_for(part);
    }
    return bytes;
}

static Source stage_dense(StagingBuffer &staging, const Source &source, int64_t width, RowSet rows) {
    int64_t size = element_bytes(source.type), stride = source_stride(&source, width) * size;
    Staged<char> elements = staging.take<char>(rows.count * width * size);
    for (int64_t i = 0; i < rows.count; i++)
        memcpy(elements.host + i * width * size, (const char *)source.elements + row_set_at(rows, i) * stride,
               (size_t)(width * size));
    return {source.type, elements.device, source.scale, source.has_gaps};
}

static Source stage_sparse(StagingBuffer &staging, const Source &source, RowSet rows) {
    int64_t size = element_bytes(source.type), entries = extent_of_rows(source, 0, rows).elements / size;
    Staged<char> elements = staging.take<char>(entries * size);
    Staged<int64_t> starts = staging.take<int64_t>(rows.count + 1);
    Staged<int32_t> indices = staging.take<int32_t>(entries);
    starts.host[0] = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t first = source.starts[row_set_at(rows, i)], count = source.starts[row_set_at(rows, i) + 1] - first;
        std::copy_n((const char *)source.elements + first * size, count * size, elements.host + starts.host[i] * size);
        std::copy_n(source.indices + first, count, indices.host + starts.host[i]);
        starts.host[i + 1] = starts.host[i] + count;
    }
    return {source.type, elements.device, 0, false, starts.device, indices.device};
}

static RowSet stage_list(StagingBuffer &staging, RowSet rows) {
    if (!rows.list) return rows;
    Staged<int32_t> list = staging.take<int32_t>(rows.count);
    std::copy_n(rows.list + rows.first, rows.count, list.host);
    return {list.device, 0, rows.count};
}

const GpuInput *inputs_stage(GpuContext &context, const std::vector<InputBinding> &inputs, const Source *feed,
                             RowSet rows) {
    StagingBuffer &staging = context.staging;
    Staged<GpuInput> descriptions = staging.take<GpuInput>((int64_t)inputs.size());
    RowSet listed = stage_list(staging, rows);
    bool is_streamed = false;
    GpuInput *description = descriptions.host;
    for (const InputBinding &input : inputs) {
        const Source &source = feed[input.value->slot];
        int64_t width = value_run_length(input.value, 0);
        *description = {input.copy, listed, width, input.value->type, input.destination};
        if (input.kept != &source) {
            description->source =
                source.starts ? stage_sparse(staging, source, rows) : stage_dense(staging, source, width, rows);
            description->rows = {nullptr, 0, rows.count};
            is_streamed = true;
        }
        description++;
    }
    context.tally.streamed += is_streamed;
    return descriptions.device;
}
