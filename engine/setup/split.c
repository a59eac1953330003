/* Which rows train, and which validate. Both lists are in file order. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/setup/setup.h"

#include <math.h>

/* Fewer rows than the first cannot spare any, and more validation rows than the second tell nothing new. */
enum { LEAST_ROWS_TO_VALIDATE = 10, ENOUGH_VALIDATION_ROWS = 50000 };
static const double USUAL_FRACTION = 0.2;

/* A class, or all the rows. */
typedef struct {
    int64_t rows, held; /* that are still to come */
} Stratum;

static int64_t usable_rows(const Table *table) {
    return table->dataset->rows - table->labels.missing - table->labels.unknown;
}

static json_t *resolve_section(Setup *setup) {
    double rows = (double)usable_rows(&setup->table);
    double chosen =
        rows < LEAST_ROWS_TO_VALIDATE ? 0 : fmin(USUAL_FRACTION, ceil(1000 * ENOUGH_VALIDATION_ROWS / rows) / 1000);
    json_t *section = spec_choose(setup->spec, "validation", "{\"fraction\": %s}", text_from_double(chosen).text);
    if (json_object_get(section, "dataset")) {
        if (json_object_get(section, "fraction") || json_object_get(section, "shuffle"))
            mistake_add(setup->mistakes, "/validation", "takes a dataset or a fraction of the rows, not both");
        return section;
    }
    json_object_update_missing_new(section, json_pack("{s:f, s:b}", "fraction", USUAL_FRACTION, "shuffle", true));
    return section;
}

static int64_t stratum_of(const Setup *setup, bool is_stratified, int64_t row) {
    return is_stratified ? (int64_t)setup->table.labels.values[row] : 0;
}

/* Rounding carries over from one class to the next, so the total is right; and every class keeps a row to train on. */
static int64_t share_out(Stratum *strata, int64_t count, double fraction) {
    int64_t rows = 0, held = 0;
    for (Stratum *stratum = strata; stratum < strata + count; stratum++) {
        rows += stratum->rows;
        int64_t due = size_max(fraction > 0 && stratum + 1 == strata + count, llround(fraction * (double)rows)) - held;
        stratum->held = size_max(0, size_min(due, stratum->rows - 1));
        held += stratum->held;
    }
    return held;
}

/* Selection sampling: each row is held with the chance that makes the count come out exactly. */
static void hold_out(Setup *setup, const json_t *section, int32_t *lists) {
    const Table *table = &setup->table;
    bool shuffles = json_flag_at(section, "shuffle"), is_stratified = shuffles && setup->target.classes;
    int64_t stratum_count = is_stratified ? setup->target.class_count : 1;
    Stratum *strata = memory_alloc((size_t)stratum_count, sizeof *strata);
    for (int64_t row = 0; row < table->dataset->rows; row++)
        if (labels_has_row(&table->labels, &setup->target, row)) strata[stratum_of(setup, is_stratified, row)].rows++;
    int64_t held = share_out(strata, stratum_count,
                             json_object_get(section, "fraction") ? json_number_at(section, "fraction") : 0);
    int32_t *training = lists, *validation = lists + usable_rows(table) - held;
    setup->training_rows = (RowSet){training, 0, usable_rows(table) - held};
    setup->validation_rows = (RowSet){validation, 0, held};
    uint64_t key = random_key(setup_seed(setup), RANDOM_SPLIT, 0);
    for (int64_t row = 0; row < table->dataset->rows; row++) {
        if (!labels_has_row(&table->labels, &setup->target, row)) continue;
        Stratum *stratum = &strata[stratum_of(setup, is_stratified, row)];
        bool is_held =
            shuffles ? random_below(key, (uint64_t)row, stratum->rows) < stratum->held : stratum->rows <= stratum->held;
        *(is_held ? validation++ : training++) = (int32_t)row;
        stratum->held -= is_held;
        stratum->rows--;
    }
    free(strata);
}

static RowSet list_usable(const Setup *setup, const Table *table, int32_t *list) {
    RowSet rows = {list, 0, 0};
    for (int64_t row = 0; row < table->dataset->rows; row++)
        if (labels_has_row(&table->labels, &setup->target, row)) list[rows.count++] = (int32_t)row;
    return rows;
}

/* A range can be read in place. */
static RowSet as_range_if_possible(RowSet rows) {
    bool is_range = rows.count > 0 && rows.list[rows.count - 1] - rows.list[0] + 1 == rows.count;
    return is_range ? (RowSet){NULL, rows.list[0], rows.count} : rows;
}

bool setup_validates_one_class(const Setup *setup) {
    RowSet rows = setup->validation_rows;
    if (!setup->target.classes || rows.count == 0) return false;
    const double *labels = setup->validation_table->labels.values;
    for (int64_t i = 1; i < rows.count; i++)
        if (labels[row_set_at(rows, i)] != labels[row_set_at(rows, 0)]) return false;
    return true;
}

bool setup_split_rows(Setup *setup) {
    const Table *other = setup->other_table.dataset ? &setup->other_table : NULL;
    int64_t rows = usable_rows(&setup->table), other_rows = other ? usable_rows(other) : 0;
    if (rows == 0) return mistake_add(setup->mistakes, "/target", "no row has a target");
    if (other && other_rows == 0)
        return mistake_add(setup->mistakes, "/validation/dataset", "none of its rows has a target that training knows");
    const json_t *section = resolve_section(setup);
    if (!mapping_create_scratch(&setup->row_lists, setup->environment->scratch_folder,
                                (rows + other_rows) * (int64_t)sizeof(int32_t), setup->error))
        return false;
    int32_t *lists = (int32_t *)setup->row_lists.bytes;
    hold_out(setup, section, lists);
    if (other) setup->validation_rows = list_usable(setup, other, lists + rows);
    if (json_number_at(section, "fraction") > 0 && setup->validation_rows.count == 0)
        warning_add(setup->warnings, "no_validation", "there are too few rows to hold any out for validation");
    if (setup_validates_one_class(setup))
        warning_add(setup->warnings, "one_class_in_validation",
                    "all the validation rows are of one class, so their metrics say little");
    setup->training_rows = as_range_if_possible(setup->training_rows);
    setup->validation_rows = as_range_if_possible(setup->validation_rows);
    return true;
}
