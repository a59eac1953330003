#include "engine/data/formats/header_names.h"

#include "engine/base/memory.h"
#include "engine/data/cells/numeral.h"

enum { MOST_ROWS = 5, LONGEST_PART = DATA_MAX_NAME_BYTES / MOST_ROWS - 1 };

static Span cell_at(const RowSample *sample, int row, int column) {
    return column < sample->rows[row].extent ? span_trim(sample->rows[row].cells[column]) : SPAN("");
}

static bool has_cell(const RowSample *sample, int first, int last, int column) {
    for (int row = first; row <= last; row++)
        if (cell_at(sample, row, column).length > 0) return true;
    return false;
}

/* A group's name stands over the first of its columns. It reaches to the next name in its own row or a higher one. */
static bool is_in_group_of_previous(const RowSample *sample, HeaderRows rows, int row, int column) {
    return column > 0 && !has_cell(sample, rows.first, row, column) && has_cell(sample, row + 1, rows.last, column) &&
           has_cell(sample, row + 1, rows.last, column - 1);
}

/* For each name, whether an earlier or a later one is the same. */
static bool *find_repeats(const Span *names, int count, Arena *arena) {
    bool *is_repeated = arena_alloc(arena, (size_t)count, sizeof *is_repeated);
    int *columns = arena_alloc(arena, (size_t)count, sizeof *columns);
    NameIndex seen = {0};
    for (int i = 0; i < count; i++) {
        int earlier = name_index_find(&seen, names[i]);
        if (earlier >= 0) {
            is_repeated[i] = is_repeated[columns[earlier]] = true;
        } else if (names[i].length > 0) {
            columns[seen.count] = i;
            name_index_add(&seen, arena, names[i]);
        }
    }
    return is_repeated;
}

/* A cell that is merged downwards is in each of its rows. */
static Span join_parts(const Span *parts, int count, Arena *arena) {
    Span name = SPAN(""), last = SPAN("");
    for (int i = 0; i < count; i++) {
        if (parts[i].length == 0 || span_equals(parts[i], last)) continue;
        last = parts[i];
        name = span_of(arena_format(arena, "%s%s%.*s", name.bytes, name.length ? " " : "",
                                    (int)size_min(last.length, LONGEST_PART), last.bytes));
    }
    return name;
}

SampleRow header_rows_join(const RowSample *sample, HeaderRows rows, Arena *arena) {
    SampleRow joined = sample->rows[rows.main];
    if (rows.first == rows.last) return joined;
    for (int row = rows.first; row <= rows.last; row++) {
        joined.count = (int)size_max(joined.count, sample->rows[row].count);
        joined.extent = (int)size_max(joined.extent, sample->rows[row].extent);
    }
    joined.cells = arena_alloc(arena, (size_t)joined.count, sizeof *joined.cells);
    for (int column = 0; column < joined.count; column++)
        joined.cells[column] = cell_at(sample, rows.main, column);
    const bool *is_repeated = find_repeats(joined.cells, joined.count, arena);
    Span parts[MOST_ROWS] = {0};
    for (int column = 0; column < joined.count; column++) {
        for (int row = rows.first; row <= rows.last; row++)
            if (!is_in_group_of_previous(sample, rows, row, column))
                parts[row - rows.first] = cell_at(sample, row, column);
        bool is_group = is_in_group_of_previous(sample, rows, rows.main, column + 1);
        bool is_named_above = has_cell(sample, rows.first, rows.main - 1, column) &&
                              !is_in_group_of_previous(sample, rows, rows.main - 1, column + 1);
        if (joined.cells[column].length == 0 || is_repeated[column] || is_group || is_named_above)
            joined.cells[column] = join_parts(parts, rows.last - rows.first + 1, arena);
    }
    return joined;
}

/* The columns with no name of their own. */
static int count_unnamed(const RowSample *sample, HeaderRows rows, Arena *arena) {
    SampleRow names = header_rows_join(sample, rows, arena);
    const bool *is_repeated = find_repeats(names.cells, names.extent, arena);
    int unnamed = (int)size_max(sample->width - names.extent, 0);
    for (int column = 0; column < names.extent; column++)
        unnamed += span_trim(names.cells[column]).length == 0 || is_repeated[column];
    return unnamed;
}

static bool is_year(Span cell) {
    double number = numeral_parse_plain(cell);
    return cell.length == 4 && number >= 1800 && number <= 2100;
}

/* Its cells are words or years, and it is no title, which is one cell at the left. */
static bool may_hold_names(const RowSample *sample, int index) {
    const SampleRow *row = &sample->rows[index];
    for (int column = 0; column < row->extent; column++)
        if (row->looks[column] == LOOKS_LIKE_VALUE && !is_year(row->cells[column])) return false;
    return row->extent > 1 && row->extent <= sample->width && !span_starts_with(row->from_here, SPAN("#"));
}

/* Below the header, a row of names must also differ from the data: where that has numbers it has words, or else years
 * with no label before them. */
static bool differs_from_data(const RowSample *sample, int index) {
    const SampleRow *row = &sample->rows[index], *data = &sample->rows[(index + sample->row_count) / 2];
    int words = 0, years = 0;
    for (int column = 0; column < size_min(row->extent, data->extent); column++) {
        if (data->looks[column] != LOOKS_LIKE_VALUE) continue;
        words += row->looks[column] == LOOKS_LIKE_WORDS;
        years += is_year(row->cells[column]) && !is_year(data->cells[column]);
    }
    bool has_label = row->cells[0].length > 0 && !span_equals(row->cells[0], row[-1].cells[0]);
    return row->values == 0 ? words >= 2 : years >= 2 && !has_label;
}

/* pandas puts the name of the rows' labels in a row of its own. */
static bool names_row_labels(const RowSample *sample, HeaderRows rows) {
    const SampleRow *row = &sample->rows[rows.last + 1];
    return rows.first < rows.last && row->extent == 1 && row->count > 1 && row->values == 0 && row[1].extent > 1;
}

static bool can_extend(const RowSample *sample, HeaderRows rows, bool is_upwards) {
    if (rows.last - rows.first + 1 == MOST_ROWS) return false;
    if (is_upwards)
        return rows.first > 0 && !sample->rows[rows.first].follows_gap && may_hold_names(sample, rows.first - 1) &&
               sample->rows[rows.first - 1].count >= sample->width - 1;
    return rows.last + 2 < sample->row_count && may_hold_names(sample, rows.last + 1) &&
           differs_from_data(sample, rows.last + 1);
}

HeaderRows header_rows_around(const RowSample *sample, int main, Arena *arena) {
    HeaderRows best = {main, main, main};
    if (sample->rows[main].count != sample->width) return best;
    int fewest = count_unnamed(sample, best, arena);
    for (int is_upwards = 0; is_upwards <= 1; is_upwards++) {
        for (HeaderRows rows = best; fewest > 0 && can_extend(sample, rows, is_upwards);) {
            rows.first -= is_upwards;
            rows.last += !is_upwards;
            int unnamed = count_unnamed(sample, rows, arena);
            if (unnamed >= fewest) continue;
            fewest = unnamed;
            best = rows;
        }
    }
    if (best.last + 2 < sample->row_count && best.last - best.first + 1 < MOST_ROWS && names_row_labels(sample, best))
        best.last++;
    return best;
}
