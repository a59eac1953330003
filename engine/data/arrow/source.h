/* A file as Arrow's arrays, a few rows at a time. In this module a fault is an exception, which table.cpp catches. */
#pragma once

extern "C" {
#include "engine/data/arrow/module.h"
}

#include <arrow/array.h>
#include <arrow/io/memory.h>
#include <arrow/memory_pool.h>
#include <atomic>
#include <stdexcept>

struct TooLarge : std::exception {};

inline void check(const arrow::Status &status) {
    if (status.IsOutOfMemory()) throw TooLarge();
    if (!status.ok()) throw std::runtime_error(status.message());
}

template <typename Value> Value checked(arrow::Result<Value> result) {
    check(result.status());
    return std::move(result).ValueUnsafe();
}

/* Holds a file to its limit, both in what Arrow allocates at once and in what a pass over the rows unpacks. */
struct Budget {
    explicit Budget(int64_t bytes) : limit(bytes), pool(&counted_pool, bytes) {
    }

    void spend(int64_t bytes) {
        if (bytes < 0 || bytes > limit || (spent += bytes) > limit) throw TooLarge();
    }

    const int64_t limit;
    std::atomic<int64_t> spent = 0;
    arrow::ProxyMemoryPool counted_pool{arrow::system_memory_pool()};
    arrow::CappedMemoryPool pool;
};

/* Enough for Arrow's cost per call to vanish. */
constexpr int64_t MOST_SELECTED_ROWS = 32 << 10;

struct Source {
    virtual ~Source() = default;
    virtual void rewind() = 0;
    /* As in ArrowModule. It also updates `passed_bytes` and `progress`. */
    virtual int64_t select(int64_t most) = 0;
    /* A field's selected rows, which have passed validate(). Threads may read different fields at once. */
    virtual arrow::ArrayVector read(int field) = 0;

    std::shared_ptr<arrow::Schema> schema;
    int64_t declared_rows = 0, passed_bytes = 0;
    double progress = 0;
};

std::unique_ptr<Source> open_parquet(const std::shared_ptr<arrow::Buffer> &file, Budget &budget);
std::unique_ptr<Source> open_ipc(const std::shared_ptr<arrow::Buffer> &file, bool is_stream, Budget &budget);
