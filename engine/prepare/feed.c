#include "engine/prepare/feed.h"

#include "engine/base/memory.h"

/* Columns are encoded a block of rows at a time, so that both they and the rows are walked in order. */
enum { BLOCK_ELEMENTS = 32 << 10 };
/* Fewer rows are not worth a thread. */
enum { LEAST_PART_ROWS = 10000 };

static Binding *binding_of(const Feed *feed, const Encoder *encoder) {
    return &feed->bindings[encoder - feed->features->encoders];
}

static bool bind_encoder(Feed *feed, const Encoder *encoder, const Dataset *dataset, json_t *warnings, Error *error) {
    Binding *binding = binding_of(feed, encoder);
    const Column *column = dataset_match_column(dataset, encoder->column);
    *binding = (Binding){encoder, column, NULL};
    if (!column) return true;
    if (!encoder->encoding->suits(column))
        return error_set(error, ERROR_INVALID, "wrong_column_type",
                         "\"%.100s\" is a %s, which the model's %s encoding cannot take", column->name,
                         column_type_name(column->type), encoder->encoding->variant.name);
    return !encoder->encoding->bind || encoder->encoding->bind(binding, &feed->arena, warnings, error);
}

static bool report_absent(const Feed *feed, json_t *warnings, Error *error) {
    SCOPED_BUFFER names = {.limit = 500};
    int absent = 0, present = 0;
    for (const Binding *binding = feed->bindings; binding < feed->bindings + feed->features->encoder_count; binding++) {
        present += binding->column != NULL;
        if (binding->encoder && !binding->column)
            buffer_format(&names, "%s\"%.100s\"", absent++ ? ", " : "", binding->encoder->column);
    }
    const char *more = names.overflowed ? " and more" : "";
    if (absent && present)
        warning_add(warnings, "absent_column", "absent, and so read as missing: %s%s", buffer_text(&names), more);
    if (absent && !present)
        error_set(error, ERROR_INVALID, "no_known_columns", "the rows have none of the model's columns: %s%s",
                  buffer_text(&names), more);
    return !error_is_set(error);
}

/* The model has learnt nothing of what such a gap means, and it is often a key that was misspelt. */
static void report_new_gaps(const Feed *feed, int64_t rows, json_t *warnings) {
    SCOPED_BUFFER names = {.limit = 700};
    for (const Binding *binding = feed->bindings; binding < feed->bindings + feed->features->encoder_count; binding++) {
        int64_t gaps = binding->column ? column_count_gaps((ColumnRows){binding->column, {.count = rows}}) : 0;
        if (gaps > 0 && json_flag_at(binding->encoder->record, "had_no_gaps"))
            buffer_format(&names, "%s\"%.100s\" in %lld row(s)", names.length ? ", " : "", binding->encoder->column,
                          (long long)gaps);
    }
    if (names.length)
        warning_add(warnings, "missing_values", "missing here, but never in training: %s%s", buffer_text(&names),
                    names.overflowed ? " and more" : "");
}

bool feed_open(Feed *feed, const Features *features, FeedNeeds needs, const Dataset *dataset, json_t *warnings,
               Error *error) {
    *feed = (Feed){.features = features, .needs = needs};
    size_t slots = (size_t)dense_slot(features->group_count);
    feed->bindings = arena_alloc(&feed->arena, (size_t)features->encoder_count, sizeof *feed->bindings);
    feed->sources = arena_alloc(&feed->arena, slots, sizeof *feed->sources);
    feed->rooms = arena_alloc(&feed->arena, slots, sizeof *feed->rooms);
    feed->is_needed = arena_alloc(&feed->arena, slots, sizeof *feed->is_needed);
    for (int i = 0; i < needs.slot_count; i++)
        feed->is_needed[needs.slots[i]] = true;
    for (int index = 0; index < features->group_count; index++) {
        const FeatureGroup *group = &features->groups[index];
        if (!feed->is_needed[dense_slot(index)] && !feed->is_needed[sparse_slot(index)]) continue;
        for (int i = 0; i < group->encoder_count; i++)
            if (!binding_of(feed, group->encoders[i])->encoder &&
                !bind_encoder(feed, group->encoders[i], dataset, warnings, error))
                return false;
    }
    if (warnings) report_new_gaps(feed, dataset->rows, warnings);
    return report_absent(feed, warnings, error);
}

static ElementType dense_type(const Feed *feed, const FeatureGroup *group) {
    bool holds_ids = group->encoder_count == 1 && group->encoders[0]->encoding == &TOKENS_ENCODING;
    return holds_ids ? ELEMENT_INT32 : feed->needs.type;
}

static void encode_block(const Feed *feed, const FeatureGroup *group, int64_t first, int64_t count, double *inputs,
                         void *rows) {
    ElementType type = dense_type(feed, group);
    int64_t offset = 0, step_width = group_step_width(group);
    for (int i = 0; i < group->encoder_count; i++) {
        const Encoder *encoder = group->encoders[i];
        int64_t width = encoder->dense_width;
        if (width == 0) continue;
        memset(inputs, 0, (size_t)(count * width) * sizeof *inputs);
        encoder->encoding->write_dense(binding_of(feed, encoder), first, count, inputs);
        for (int64_t row = 0; row < count; row++)
            for (int64_t k = 0; k < width; k++)
                element_set(type, rows, row * step_width + offset + k, inputs[row * width + k]);
        offset += width;
    }
    for (int i = 0; group->window && i < group->encoder_count; i++) {
        const Encoder *encoder = group->encoders[i];
        for (int64_t row = 0; encoder->sparse_width && row < count; row++)
            encoder->encoding->write_sparse(binding_of(feed, encoder), first + row,
                                            &(SparseWriter){type, .values = rows, .base = row * step_width + offset});
        offset += encoder->sparse_width;
    }
}

/* A run of rows that one thread encodes. */
typedef struct {
    const Feed *feed;
    const FeatureGroup *group;
    int64_t first, count;
    char *dense_rows;
    double *inputs; /* room for a block */
    SparseWriter writer;
    int64_t *starts; /* NULL while the sparse entries are only counted */
} Part;

static int count_parts(const Feed *feed) {
    return feed->team ? team_size(feed->team) : 1;
}

static Part *divide_rows(const Feed *feed, const FeatureGroup *group, int64_t first, int64_t count) {
    int part_count = count_parts(feed);
    Part *parts = memory_alloc((size_t)part_count, sizeof *parts);
    for (int i = 0; i < part_count; i++) {
        int64_t begin = count * i / part_count, end = count * (i + 1) / part_count;
        parts[i] = (Part){i ? &feed->copies[i - 1] : feed, group, first + begin, end - begin,
                          .writer = {.type = feed->needs.type}};
    }
    return parts;
}

static void run_parts(const Feed *feed, TeamWork *work, Part *parts) {
    if (feed->team)
        team_run(feed->team, work, parts);
    else
        work(parts, 0);
}

static int64_t block_rows(const FeatureGroup *group, int64_t rows) {
    return size_max(1, size_min(rows, BLOCK_ELEMENTS / group_step_width(group)));
}

static void write_dense_part(void *parts, int member) {
    const Part *part = (const Part *)parts + member;
    int64_t block = block_rows(part->group, part->count);
    int64_t row_bytes = group_step_width(part->group) * element_bytes(dense_type(part->feed, part->group));
    for (int64_t row = 0; row < part->count; row += block)
        encode_block(part->feed, part->group, part->first + row, size_min(block, part->count - row), part->inputs,
                     part->dense_rows + row * row_bytes);
}

/* The first windows reach back before `first`, and where the table has no such rows they read zeros. */
static bool encode_dense(Feed *feed, int index, int64_t first, int64_t count, const char *folder, Error *error) {
    const FeatureGroup *group = &feed->features->groups[index];
    const Encoder *lone = group->encoders[0];
    bool is_alone = group->encoder_count == 1 && !group->window;
    Source *source = &feed->sources[dense_slot(index)];
    if (is_alone && lone->encoding->read_in_place &&
        lone->encoding->read_in_place(binding_of(feed, lone), first, source))
        return true;
    Mapping *room = &feed->rooms[dense_slot(index)];
    ElementType type = dense_type(feed, group);
    int64_t width = group_step_width(group), row_bytes = width * element_bytes(type);
    int64_t origin = first + 1 - group_steps(group), end = first + count;
    int64_t block_elements = block_rows(group, end - origin) * width;
    if (!mapping_create_scratch(room, folder, size_multiply(end - origin, row_bytes), error)) return false;
    SCOPED double *inputs = memory_try_alloc(count_parts(feed) * block_elements, sizeof *inputs, error);
    if (!inputs) return false;
    SCOPED Part *parts = divide_rows(feed, group, size_max(0, origin), end - size_max(0, origin));
    for (int i = 0; i < count_parts(feed); i++) {
        parts[i].dense_rows = (char *)room->bytes + (parts[i].first - origin) * row_bytes;
        parts[i].inputs = inputs + i * block_elements;
    }
    run_parts(feed, write_dense_part, parts);
    *source = (Source){.type = type, .elements = room->bytes, .scale = 1, .stride = group->window ? width : 0};
    return true;
}

static void write_sparse_part(void *parts, int member) {
    Part *part = (Part *)parts + member;
    SparseWriter writer = part->writer; /* on this thread's stack, as the parts share cache lines */
    for (int64_t row = 0; row < part->count; row++) {
        writer.base = 0;
        for (int i = 0; i < part->group->encoder_count; i++) {
            const Encoder *encoder = part->group->encoders[i];
            if (encoder->sparse_width)
                encoder->encoding->write_sparse(binding_of(part->feed, encoder), part->first + row, &writer);
            writer.base += encoder->sparse_width;
        }
        if (part->starts) part->starts[row + 1] = writer.count;
    }
    part->writer = writer;
}

/* Once to count the entries, and once to write them. */
static bool encode_sparse(Feed *feed, int index, int64_t first, int64_t count, const char *folder, Error *error) {
    Mapping *room = &feed->rooms[sparse_slot(index)];
    ElementType type = feed->needs.type;
    SCOPED Part *parts = divide_rows(feed, &feed->features->groups[index], first, count);
    run_parts(feed, write_sparse_part, parts);
    int64_t entries = 0;
    for (Part *part = parts; part < parts + count_parts(feed); part++) {
        int64_t own = part->writer.count;
        part->writer.count = entries;
        entries += own;
    }
    int64_t values_at = (count + 1) * (int64_t)sizeof(int64_t), indices_at = values_at + entries * element_bytes(type);
    if (!mapping_create_scratch(room, folder, indices_at + entries * (int64_t)sizeof(int32_t), error)) return false;
    int64_t *starts = (int64_t *)room->bytes;
    int32_t *indices = (int32_t *)(room->bytes + indices_at);
    for (Part *part = parts; part < parts + count_parts(feed); part++) {
        part->writer = (SparseWriter){type, indices, room->bytes + values_at, part->writer.count};
        part->starts = starts + (part->first - first);
    }
    run_parts(feed, write_sparse_part, parts);
    feed->sources[sparse_slot(index)] =
        (Source){.type = type, .elements = room->bytes + values_at, .starts = starts, .indices = indices};
    return true;
}

static void release_rooms(Feed *feed) {
    for (int slot = 0; feed->rooms && slot < dense_slot(feed->features->group_count); slot++)
        mapping_close(&feed->rooms[slot]);
}

bool feed_encode(Feed *feed, int64_t first, int64_t count, const char *scratch_folder, Error *error) {
    release_rooms(feed);
    for (int index = 0; index < feed->features->group_count; index++) {
        if (feed->is_needed[dense_slot(index)] && !encode_dense(feed, index, first, count, scratch_folder, error))
            return false;
        if (feed->is_needed[sparse_slot(index)] && !encode_sparse(feed, index, first, count, scratch_folder, error))
            return false;
    }
    return true;
}

void feed_close(Feed *feed) {
    release_rooms(feed);
    arena_free(&feed->arena);
    *feed = (Feed){0};
}

Advice feed_name_extreme(const Feed *feed, int64_t row) {
    Advice clause = {""};
    double largest = 0;
    for (const Binding *binding = feed->bindings; binding < feed->bindings + feed->features->encoder_count; binding++) {
        const Column *column = binding->column;
        if (!column || column->type != COLUMN_NUMBER || !(fabs(column->numbers[row]) > largest)) continue;
        largest = fabs(column->numbers[row]);
        snprintf(clause.text, sizeof clause.text, ", whose largest number is %s in \"%.200s\"",
                 text_from_double(column->numbers[row]).text, column->name);
    }
    return clause;
}

static void release_feed(void *feed) {
    feed_close(feed);
}

/* An encoder writes to its binding's scratch, so each further thread binds those again. */
static bool start_team(Feed *feed, int threads, Arena *arena, Error *error) {
    size_t encoders = (size_t)feed->features->encoder_count;
    feed->copies = arena_alloc(arena, (size_t)threads - 1, sizeof *feed->copies);
    for (Feed *copy = feed->copies; copy < feed->copies + threads - 1; copy++) {
        *copy = (Feed){feed->features, feed->needs, .bindings = arena_alloc(arena, encoders, sizeof(Binding))};
        for (size_t i = 0; i < encoders; i++) {
            Binding *binding = &copy->bindings[i];
            *binding = feed->bindings[i];
            if (binding->scratch && !binding->encoder->encoding->bind(binding, arena, NULL, error)) return false;
        }
    }
    feed->team = team_create_in(arena, threads, error);
    return feed->team != NULL;
}

static bool encode_in_threads(Feed *feed, int64_t count, int64_t most_threads, const char *folder, Error *error) {
    SCOPED_ARENA arena = {0};
    int threads = (int)size_min(most_threads, count / LEAST_PART_ROWS);
    bool is_encoded =
        (threads < 2 || start_team(feed, threads, &arena, error)) && feed_encode(feed, 0, count, folder, error);
    feed->team = NULL;
    feed->copies = NULL;
    return is_encoded;
}

const Source *feed_encode_first(const Features *features, FeedNeeds needs, const Dataset *dataset, int64_t count,
                                int64_t threads, Arena *arena, const char *scratch_folder, Error *error) {
    Feed *feed = ARENA_NEW(arena, Feed);
    arena_defer(arena, release_feed, feed);
    bool is_encoded = feed_open(feed, features, needs, dataset, NULL, error) &&
                      encode_in_threads(feed, count, threads, scratch_folder, error);
    return is_encoded ? feed->sources : NULL;
}
