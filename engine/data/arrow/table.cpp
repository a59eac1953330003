/* The module's functions: they share the columns among threads, and turn exceptions into faults. */
#include "engine/data/arrow/values.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>
#include <sched.h>

namespace {

/* Starting a thread takes as long as converting a few thousand cells. */
constexpr int64_t MOST_THREADS = 4, CELLS_PER_THREAD = 16 << 10;

using Clock = std::chrono::steady_clock;

/* One field's share of each read. */
struct Task {
    int field;
    Clock::duration last_time;
};

struct Table : ArrowTable {
    explicit Table(int64_t unpacked_limit) : ArrowTable{}, budget(unpacked_limit) {
    }

    Budget budget;
    std::unique_ptr<Source> source;
    std::vector<ArrowField> described_fields;
    std::deque<std::string> type_names;
    std::vector<LastDictionary> dictionaries;
    std::vector<Task> tasks;
    int64_t selected_rows = 0;
};

void fail(Table &table, ArrowFault fault, std::string_view detail) {
    table.fault = fault;
    detail.substr(0, detail.find('\n')).copy(table.detail, sizeof table.detail - 1);
}

template <typename Work> void attempt(ArrowTable *opened, Work work) {
    auto &table = static_cast<Table &>(*opened);
    if (table.fault != ARROW_SOUND) return;
    try {
        work(table);
    } catch (const TooLarge &) {
        fail(table, ARROW_TOO_LARGE, "");
    } catch (const std::exception &fault) {
        /* libparquet passes on the pool's refusal as no more than text. */
        bool is_too_large = strstr(fault.what(), "Out of memory") != nullptr;
        fail(table, is_too_large ? ARROW_TOO_LARGE : ARROW_BROKEN, fault.what());
    }
    table.unpacked = table.budget.spent;
}

void describe_fields(Table &table) {
    for (const auto &field : table.source->schema->fields()) {
        const arrow::DataType &values = value_type_of(*field->type());
        bool is_timestamp = values.id() == arrow::Type::TIMESTAMP;
        table.tasks.push_back({int(table.tasks.size())});
        table.described_fields.push_back({
            .name = {field->name().data(), std::ssize(field->name())},
            .kind = kind_of(*field->type()),
            .type = table.type_names.emplace_back(field->type()->ToString()).c_str(),
            .zone = is_timestamp ? static_cast<const arrow::TimestampType &>(values).timezone().c_str() : "",
        });
    }
    table.fields = table.described_fields.data();
    table.field_count = int(table.described_fields.size());
    table.declared_rows = table.source->declared_rows;
    table.dictionaries.resize(table.field_count);
}

ArrowTable *open_table(Span bytes, ArrowFormat format, int64_t unpacked_limit) {
    auto *opened = new Table(unpacked_limit);
    attempt(opened, [&](Table &table) {
        auto file = arrow::Buffer::Wrap(bytes.bytes, bytes.length);
        table.source = format == ARROW_PARQUET ? open_parquet(file, table.budget)
                                               : open_ipc(file, format == ARROW_IPC_STREAM, table.budget);
        describe_fields(table);
    });
    return opened;
}

void rewind_table(ArrowTable *opened) {
    attempt(opened, [](Table &table) {
        table.budget.spent = 0;
        table.source->rewind();
    });
}

int64_t select_rows(ArrowTable *opened, int64_t most) {
    int64_t rows = 0;
    attempt(opened, [&](Table &table) {
        table.selected_rows = table.source->select(most);
        table.budget.spend(table.selected_rows * table.field_count);
        table.passed_bytes = table.source->passed_bytes;
        table.progress = table.source->progress;
        rows = table.selected_rows;
    });
    return rows;
}

int64_t count_threads(const Table &table, void *const *columns) {
    int64_t wanted = table.field_count - std::count(columns, columns + table.field_count, nullptr);
    wanted = std::min({wanted, wanted * table.selected_rows / CELLS_PER_THREAD, MOST_THREADS});
    cpu_set_t cores;
    if (wanted <= 1 || sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
    return std::min<int64_t>(wanted, CPU_COUNT(&cores));
}

/* The rows are converted at once, while they are in the thread's cache. */
void run_task(Table &table, Task &task, const ArrowSink &sink, void *column) {
    auto began = Clock::now();
    for (const auto &array : table.source->read(task.field))
        Converter{sink, column, table.budget, table.dictionaries[task.field]}.put(*array);
    task.last_time = Clock::now() - began;
}

void read_columns(ArrowTable *opened, const ArrowSink *sink, void *const *columns) {
    attempt(opened, [&](Table &table) {
        std::vector<Task> &tasks = table.tasks;
        std::atomic<size_t> next = 0;
        auto take_tasks = [&] {
            for (size_t i; (i = next++) < tasks.size();)
                if (void *column = columns[tasks[i].field]) run_task(table, tasks[i], *sink, column);
        };
        std::vector<std::future<void>> helpers(count_threads(table, columns) - 1);
        /* With the slowest first, the threads end together. */
        if (!helpers.empty()) std::ranges::sort(tasks, std::greater(), &Task::last_time);
        for (auto &helper : helpers)
            helper = std::async(take_tasks);
        take_tasks();
        for (auto &helper : helpers)
            helper.get();
    });
}

void close_table(ArrowTable *table) {
    delete static_cast<Table *>(table);
}

} // namespace

extern "C" __attribute__((visibility("default"))) const ArrowModule TRAIND_ARROW = {
    ARROW_MODULE_VERSION, open_table, rewind_table, select_rows, read_columns, close_table};
