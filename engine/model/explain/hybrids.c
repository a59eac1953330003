#include "engine/model/explain/hybrids.h"

#include "engine/base/memory.h"
#include "engine/prepare/encoders/words.h"

enum { MOST_BLOCK_ELEMENTS = 2 << 20 };

/* What its Column shows, to write to. Only the members for its type are set. */
typedef struct HybridColumn {
    const Column *given; /* NULL if the request lacks it, which makes the row's own cell missing */
    int64_t row;
    double *numbers, *local_times;
    int32_t *codes, *code_by_source; /* the second may be indexed by OWN_CELL */
    char *elements;
    int64_t *starts;
    int32_t *indices;
    double *values;
} HybridColumn;

int64_t hybrids_most_rows(const Background *background) {
    int64_t elements = 1;
    for (int i = 0; i < background->column_count; i++)
        if (!background->columns[i].is_sparse) elements = size_add(elements, shape_count(background->columns[i].shape));
    return size_max(1, MOST_BLOCK_ELEMENTS / elements);
}

static TextList list_texts(NameMap texts, Arena *arena) {
    int64_t *offsets = arena_alloc(arena, (size_t)texts.count + 1, sizeof *offsets);
    for (int64_t i = 0; i < texts.count; i++)
        offsets[i + 1] = offsets[i] + (int64_t)strlen(key_at(texts, i)) + 1;
    char *bytes = arena_alloc(arena, (size_t)offsets[texts.count], 1);
    for (int64_t i = 0; i < texts.count; i++)
        memcpy(bytes + offsets[i], key_at(texts, i), (size_t)(offsets[i + 1] - offsets[i]));
    return (TextList){texts.count, offsets, bytes};
}

static void open_texts(const Hybrids *hybrids, int index, Arena *arena) {
    HybridColumn *cells = &hybrids->cells[index];
    int64_t rows = hybrids->background->rows;
    NameMap texts = {0};
    cells->code_by_source = (int32_t *)arena_alloc(arena, (size_t)rows + 1, sizeof(int32_t)) - OWN_CELL;
    for (int64_t source = OWN_CELL; source < rows; source++) {
        const char *text = source == OWN_CELL ? column_text_at(cells->given, cells->row)
                                              : hybrids->background->columns[index].texts[source];
        if (text && *text) name_map_add(&texts, arena, text, texts.count);
        cells->code_by_source[source] = (int32_t)name_map_find(&texts, text);
    }
    hybrids->columns[index].texts = list_texts(texts, arena);
    hybrids->columns[index].codes = cells->codes = arena_alloc(arena, (size_t)hybrids->capacity, sizeof(int32_t));
}

static int64_t count_own_entries(const HybridColumn *cells) {
    return cells->given ? cells->given->sparse.starts[cells->row + 1] - cells->given->sparse.starts[cells->row] : 0;
}

/* It has the form that the request's has, so that the row's own cell is copied as it is. */
static bool open_tensor(const Hybrids *hybrids, int index, Arena *arena, Error *error) {
    HybridColumn *cells = &hybrids->cells[index];
    Column *column = &hybrids->columns[index];
    const Column *given = cells->given;
    column->shape = given ? given->shape : hybrids->background->columns[index].shape;
    column->element = given ? given->element : ELEMENT_FLOAT32;
    column->missing = 1; /* so that a NaN is looked for */
    if (given ? given->elements != NULL : !hybrids->background->columns[index].is_sparse) {
        int64_t count = size_multiply(hybrids->capacity, shape_count(column->shape));
        column->elements = cells->elements =
            arena_map(arena, size_multiply(count, element_bytes(column->element)), error);
        return cells->elements != NULL;
    }
    int64_t entries = 1 + hybrids->capacity * count_own_entries(cells);
    cells->starts = arena_alloc(arena, (size_t)hybrids->capacity + 1, sizeof *cells->starts);
    cells->indices = arena_try_alloc(arena, entries, sizeof *cells->indices, error);
    cells->values = arena_try_alloc(arena, entries, sizeof *cells->values, error);
    column->sparse = (SparseRows){cells->starts, cells->indices, cells->values};
    return cells->indices && cells->values;
}

bool hybrids_open(Hybrids *hybrids, const Background *background, const Column *const *given, int64_t row,
                  int64_t capacity, Arena *arena, Error *error) {
    size_t count = (size_t)background->column_count;
    *hybrids = (Hybrids){background, NULL, arena_alloc(arena, count, sizeof(Column)),
                         arena_alloc(arena, count, sizeof(HybridColumn)), capacity};
    for (int i = 0; i < background->column_count; i++) {
        Column *column = &hybrids->columns[i];
        HybridColumn *cells = &hybrids->cells[i];
        *column = (Column){background->columns[i].name, given[i] ? given[i]->type : background->columns[i].type};
        *cells = (HybridColumn){given[i], row};
        if (column->type == COLUMN_TENSOR) {
            if (!open_tensor(hybrids, i, arena, error)) return false;
        } else if (column_has_words(column)) {
            open_texts(hybrids, i, arena);
        } else {
            column->numbers = cells->numbers = arena_alloc(arena, (size_t)capacity, sizeof(double));
            if (given[i] && given[i]->local_times)
                column->local_times = cells->local_times = arena_alloc(arena, (size_t)capacity, sizeof(double));
        }
    }
    hybrids->dataset = dataset_of_columns(hybrids->columns, background->column_count, capacity, arena);
    return true;
}

static double own_number(const HybridColumn *cells) {
    return cells->given ? cells->given->numbers[cells->row] : NAN;
}

static double clamp_to(ElementType type, double value) {
    if (type == ELEMENT_UINT8) return fmax(0, fmin(UINT8_MAX, round(value)));
    return type == ELEMENT_INT32 ? fmax(INT32_MIN, fmin(INT32_MAX, round(value))) : value;
}

/* A missing element reads as 0. */
static void set_dense(const Hybrids *hybrids, int index, int64_t place, int32_t source) {
    const HybridColumn *cells = &hybrids->cells[index];
    const BackgroundColumn *background = &hybrids->background->columns[index];
    ElementType type = hybrids->columns[index].element;
    int64_t width = shape_count(hybrids->columns[index].shape), bytes = width * element_bytes(type);
    char *elements = cells->elements + place * bytes;
    if (source == OWN_CELL && cells->given) {
        memcpy(elements, (const char *)cells->given->elements + cells->row * bytes, (size_t)bytes);
        return;
    }
    double fill = source == OWN_CELL || isnan(background->numbers[source]) ? 0 : background->numbers[source];
    NumberList pattern = source != OWN_CELL && background->means.count ? background->means : (NumberList){&fill, 1};
    for (int64_t i = 0; i < width; i++)
        element_set(type, elements, i, clamp_to(type, pattern.items[i % pattern.count]));
}

/* The background's has no entries. */
static void set_sparse(const HybridColumn *cells, int64_t place, bool is_own) {
    int64_t count = is_own ? count_own_entries(cells) : 0, start = cells->starts[place];
    cells->starts[place + 1] = start + count;
    if (count == 0) return;
    const SparseRows *own = &cells->given->sparse;
    memcpy(cells->indices + start, own->indices + own->starts[cells->row], (size_t)count * sizeof *own->indices);
    memcpy(cells->values + start, own->values + own->starts[cells->row], (size_t)count * sizeof *own->values);
}

static void set_cell(const Hybrids *hybrids, int index, int64_t place, int32_t source) {
    const HybridColumn *cells = &hybrids->cells[index];
    bool is_own = source == OWN_CELL;
    double number = is_own ? NAN : hybrids->background->columns[index].numbers[source];
    if (cells->codes) cells->codes[place] = cells->code_by_source[source];
    if (cells->numbers) cells->numbers[place] = is_own ? own_number(cells) : number;
    if (cells->local_times) cells->local_times[place] = is_own ? cells->given->local_times[cells->row] : number;
    if (cells->elements) set_dense(hybrids, index, place, source);
    if (cells->starts) set_sparse(cells, place, is_own);
}

void hybrids_set_row(Hybrids *hybrids, int64_t place, const int32_t *sources) {
    for (int i = 0; i < hybrids->background->column_count; i++)
        set_cell(hybrids, i, place, sources[i]);
}

void hybrids_copy_row(Hybrids *hybrids, int64_t place, int32_t source) {
    for (int i = 0; i < hybrids->background->column_count; i++)
        set_cell(hybrids, i, place, source);
}

bool hybrids_differ(const Hybrids *hybrids, int column, int64_t background_row) {
    const HybridColumn *cells = &hybrids->cells[column];
    if (cells->codes) return cells->code_by_source[background_row] != cells->code_by_source[OWN_CELL];
    if (!cells->numbers) return true;
    double own = own_number(cells), other = hybrids->background->columns[column].numbers[background_row];
    return own != other && !(isnan(own) && isnan(other));
}
