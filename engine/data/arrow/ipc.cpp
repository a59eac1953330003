/* Arrow's IPC files and streams. A record batch is held at a time; unless it is compressed, it stays in the file. */
#include "engine/data/arrow/source.h"
#include "engine/data/arrow/values.h"

#include <algorithm>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>

namespace {

class IpcSource : public Source {
  public:
    IpcSource(const std::shared_ptr<arrow::Buffer> &given_file, bool given_is_stream, Budget &given_budget)
        : file(given_file), is_stream(given_is_stream), budget(given_budget) {
        open();
        schema = is_stream ? stream_reader->schema() : file_reader->schema();
    }

    void rewind() override {
        batch = nullptr;
        batch_count = first_row = end_row = 0;
        batch_start = batch_end = 0;
        open();
    }

    int64_t select(int64_t most) override {
        while (!batch || end_row == batch->num_rows())
            if (!read_batch()) return 0;
        first_row = end_row;
        end_row += std::min({most, MOST_SELECTED_ROWS, batch->num_rows() - first_row});
        passed_bytes = int64_t(batch_start * double(file->size()));
        progress = batch_start + (batch_end - batch_start) * double(end_row) / double(batch->num_rows());
        return end_row - first_row;
    }

    arrow::ArrayVector read(int field) override {
        auto column = batch->column(field);
        if (first_row == 0) validate(*column);
        return {column->Slice(first_row, end_row - first_row)};
    }

  private:
    void open() {
        auto options = arrow::ipc::IpcReadOptions::Defaults();
        options.memory_pool = &budget.pool;
        options.use_threads = false;
        options.ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment;
        input = std::make_shared<arrow::io::BufferReader>(file);
        if (is_stream)
            stream_reader = checked(arrow::ipc::RecordBatchStreamReader::Open(input, options));
        else
            file_reader = checked(arrow::ipc::RecordBatchFileReader::Open(input, options));
    }

    void read_from_stream() {
        batch = checked(stream_reader->Next());
        int64_t position = checked(input->Tell());
        /* Two streams that were joined with cat would lose the second. */
        if (!batch && position < file->size()) throw std::runtime_error("more bytes follow the end of the stream");
        batch_end = double(position) / double(file->size());
    }

    void read_from_file() {
        if (batch_count == file_reader->num_record_batches()) return;
        batch = checked(file_reader->ReadRecordBatch(batch_count++));
        batch_end = double(batch_count) / file_reader->num_record_batches();
    }

    bool read_batch() {
        int64_t allocated = budget.pool.total_bytes_allocated();
        batch = nullptr;
        end_row = 0;
        batch_start = batch_end;
        if (is_stream)
            read_from_stream();
        else
            read_from_file();
        if (!batch) return false;
        budget.spend(budget.pool.total_bytes_allocated() - allocated);
        check(batch->Validate());
        if (batch->num_rows() < 0) throw std::runtime_error("a record batch has a negative number of rows");
        if (batch->num_rows() > budget.limit) throw TooLarge();
        return true;
    }

    const std::shared_ptr<arrow::Buffer> file;
    const bool is_stream;
    Budget &budget;
    std::shared_ptr<arrow::io::BufferReader> input;
    std::shared_ptr<arrow::ipc::RecordBatchStreamReader> stream_reader;
    std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_reader;

    std::shared_ptr<arrow::RecordBatch> batch;
    int batch_count = 0;
    double batch_start = 0, batch_end = 0; /* as shares of the file */
    int64_t first_row = 0, end_row = 0;    /* of those that are selected in the batch */
};

} // namespace

std::unique_ptr<Source> open_ipc(const std::shared_ptr<arrow::Buffer> &file, bool is_stream, Budget &budget) {
    return std::make_unique<IpcSource>(file, is_stream, budget);
}
