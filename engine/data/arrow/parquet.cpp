/* Parquet. Each column has a reader of its own, which holds a page and a dictionary at a time. */
#include "engine/data/arrow/source.h"
#include "engine/data/arrow/values.h"

#include <algorithm>
#include <arrow/chunked_array.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

namespace {

/* About how much one column's selected rows may take once they are decoded. */
constexpr double SELECTED_BYTES = 4 << 20;

/* Texts that are stored as codes are best left so, but for any others Arrow would have to make a dictionary. The size
 * tells which they are, as a text that is spelled out takes four bytes for its length alone. */
bool holds_coded_texts(const parquet::FileMetaData &metadata, int leaf) {
    if (!metadata.schema()->Column(leaf)->logical_type()->is_string()) return false;
    double bytes = 0, rows = 0;
    for (int group = 0; group < metadata.num_row_groups(); group++) {
        auto chunk = metadata.RowGroup(group)->ColumnChunk(leaf);
        bytes += double(chunk->total_uncompressed_size());
        rows += double(chunk->num_values());
    }
    return bytes < 4 * rows;
}

parquet::ReaderProperties file_properties(int64_t file_bytes, Budget &budget) {
    parquet::ReaderProperties properties(&budget.pool);
    properties.set_page_checksum_verification(true);
    /* Thrift allocates what the footer announces, and not from the pool. */
    properties.set_thrift_string_size_limit(std::min<int64_t>(file_bytes, properties.thrift_string_size_limit()));
    properties.set_thrift_container_size_limit(std::min<int64_t>(file_bytes, properties.thrift_container_size_limit()));
    return properties;
}

class ParquetSource : public Source {
  public:
    ParquetSource(const std::shared_ptr<arrow::Buffer> &file, Budget &given_budget) : budget(given_budget) {
        auto opened = parquet::ParquetFileReader::Open(std::make_shared<arrow::io::BufferReader>(file),
                                                       file_properties(file->size(), budget));
        auto metadata = opened->metadata();
        parquet::ArrowReaderProperties properties;
        properties.set_pre_buffer(false);
        properties.set_arrow_extensions_enabled(true);
        /* Spark's timestamps may lie outside the 584 years that nanoseconds span. */
        properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
        check(
            parquet::arrow::FromParquetSchema(metadata->schema(), properties, metadata->key_value_metadata(), &schema));

        for (int leaf = 0; leaf < metadata->num_columns(); leaf++)
            properties.set_read_dictionary(leaf, holds_coded_texts(*metadata, leaf));
        for (int group = 0; group < metadata->num_row_groups(); group++)
            survey(*metadata->RowGroup(group), file->size());
        reader = checked(parquet::arrow::FileReader::Make(&budget.pool, std::move(opened), properties));
    }

    void rewind() override {
        budget.spend(page_bytes);
        columns.clear();
        columns.resize(schema->num_fields());
        next_group = end_row = selected_rows = 0;
    }

    int64_t select(int64_t most) override {
        for (; next_group < groups.size() && groups[next_group].first_row <= end_row; next_group++)
            passed_bytes = groups[next_group].offset;
        int64_t fitting = std::max<int64_t>(SELECTED_BYTES / widest_cell, 1);
        selected_rows = std::min({most, fitting, MOST_SELECTED_ROWS, declared_rows - end_row});
        end_row += selected_rows;
        progress = double(end_row) / double(std::max<int64_t>(declared_rows, 1));
        return selected_rows;
    }

    arrow::ArrayVector read(int field) override {
        if (!columns[field]) check(reader->GetColumn(field, &columns[field]));
        std::shared_ptr<arrow::ChunkedArray> rows;
        check(columns[field]->NextBatch(selected_rows, &rows));
        if (!rows || rows->length() != selected_rows) throw std::runtime_error("a column has too few rows");
        for (const auto &chunk : rows->chunks())
            validate(*chunk);
        return rows->chunks();
    }

  private:
    /* The footer tells a file's size ahead, so most that are too large are refused before a page is decompressed. */
    void survey(const parquet::RowGroupMetaData &group, int64_t file_bytes) {
        int64_t rows = group.num_rows(), offset = file_bytes;
        if (rows < 0) throw std::runtime_error("a row group has a negative number of rows");
        if (rows > budget.limit - declared_rows) throw TooLarge();
        for (int leaf = 0; leaf < group.num_columns() && rows > 0; leaf++) {
            auto chunk = group.ColumnChunk(leaf);
            int64_t bytes = chunk->total_uncompressed_size(), values = chunk->num_values();
            if (bytes < 0 || values < 0) throw std::runtime_error("a column has a negative size");
            budget.spend(bytes);
            budget.spend(values);
            page_bytes += bytes;
            widest_cell = std::max(widest_cell, double(std::max<int64_t>(bytes, values * sizeof(double))) / rows);
            offset = std::clamp<int64_t>(chunk->data_page_offset(), 0, offset);
        }
        groups.push_back({declared_rows, offset});
        declared_rows += rows;
    }

    struct RowGroup {
        int64_t first_row, offset;
    };

    Budget &budget;
    std::unique_ptr<parquet::arrow::FileReader> reader;
    std::vector<std::unique_ptr<parquet::arrow::ColumnReader>> columns;
    std::vector<RowGroup> groups;
    int64_t page_bytes = 0;
    double widest_cell = 1; /* the most bytes that a column has for each row of a group */

    size_t next_group = 0;
    int64_t end_row = 0, selected_rows = 0;
};

} // namespace

std::unique_ptr<Source> open_parquet(const std::shared_ptr<arrow::Buffer> &file, Budget &budget) {
    return std::make_unique<ParquetSource>(file, budget);
}
