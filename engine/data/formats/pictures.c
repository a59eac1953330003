/* Pictures as a dataset: one alone, or an archive in which each lies in the folder of its class. */
#include "engine/base/memory.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/members.h"
#include "engine/data/formats/picture.h"
#include "engine/data/formats/picture_labels.h"
#include "engine/data/pipeline.h"

enum { USUAL_LONGER_SIDE = 64, LONGEST_KEPT_SIDE = 128, MEASURED_SIDE = 8192, DARK_LEVEL = 16 };

/* Threads take small pictures several at a time. The weight of one is its bytes and its pixels. */
enum { BATCH_PICTURES = 32, BATCH_WEIGHT = 512 << 10 };

/* How many pictures have each height and each width. */
typedef struct {
    int64_t heights[MEASURED_SIDE + 1], widths[MEASURED_SIDE + 1], count;
    bool has_colour, has_deep;
    double brightest; /* of the deep pictures' samples */
} Sizes;

typedef struct {
    const char *name;
    Blob content;
    Picture stored, resized; /* the second has pixels if the picture is to be decoded */
    Error fault;
} PictureFile;

typedef struct {
    PictureFile files[BATCH_PICTURES];
    int count;
    Arena arena;
} Batch;

/* An archive is read twice: to measure its pictures, unless the model says their size, and then to add them. */
typedef struct {
    Import *import;
    Sizes *sizes; /* NULL unless it is measuring */
    ColumnBuilder *builder;
    Picture resized; /* with no pixels */
    Members members;
    bool has_members; /* may have more */
    Error fault;      /* of adding pictures, which goes on while the import's error takes those of later members */
    BlobWriter names; /* of the pictures that were read, each with its NUL */
    int64_t rows, skipped;
    int64_t with_more_frames, clipped, dark;
    Error first_fault;
} Reader;

static int64_t count_pixels(const Picture *picture) {
    return (int64_t)picture->height * picture->width;
}

/* Reads the header, and makes room for the pixels if they are needed. False if they would pass the import's limit. */
static bool open_file(const Reader *reader, PictureFile *file, Arena *arena) {
    if (!picture_measure(file->content.span, &file->stored, &file->fault)) return true;
    if (reader->sizes && !file->stored.is_deep) return true;
    file->resized = reader->sizes ? (Picture){1, 1, 1, .white_level = UINT16_MAX} : reader->resized;
    file->resized.pixels = arena_alloc(arena, (size_t)count_pixels(&file->resized), (size_t)file->resized.channels);
    return import_count_unpacked(reader->import, count_pixels(&file->stored));
}

static void decode_file(PictureFile *file) {
    if (file->resized.pixels) picture_decode(file->content.span, &file->resized, &file->fault);
}

static void add_to_sizes(Sizes *sizes, const PictureFile *file) {
    if (file->stored.height == 0) return;
    sizes->heights[size_min(file->stored.height, MEASURED_SIDE)]++;
    sizes->widths[size_min(file->stored.width, MEASURED_SIDE)]++;
    sizes->count++;
    sizes->has_colour |= file->stored.channels > 1;
    if (!file->stored.is_deep || error_is_set(&file->fault)) return;
    sizes->has_deep = true;
    sizes->brightest = fmax(sizes->brightest, file->resized.brightest);
}

static void add_row(Reader *reader, const PictureFile *file) {
    const Picture *resized = &file->resized;
    column_builder_add_bytes(reader->builder, resized->pixels, shape_count(reader->builder->schema.shape));
    reader->rows++;
    reader->with_more_frames += file->stored.has_more_frames;
    reader->clipped += resized->brightest > resized->white_level;
    reader->dark += file->stored.is_deep && resized->brightest * UINT8_MAX / resized->white_level < DARK_LEVEL;
}

/* A large collection often has a few damaged files. For a prediction, though, each row must get its answer. */
static void add_member(Reader *reader, const PictureFile *file) {
    const Error *fault = &file->fault;
    if (!error_is_set(fault)) {
        add_row(reader, file);
        blob_writer_append(&reader->names, file->name, (int64_t)strlen(file->name) + 1);
        return;
    }
    reader->skipped++;
    bool is_fatal =
        (reader->import->training_schema && reader->import->is_for_prediction) || fault->kind == ERROR_INTERNAL;
    error_set(is_fatal ? &reader->fault : &reader->first_fault, fault->kind, fault->code, "%s: %s", file->name,
              fault->detail);
}

static bool is_enough_to_measure(Span start) {
    Picture picture;
    return picture_measure(start, &picture, &(Error){0}) && !picture.is_deep;
}

/* False at the end of the archive, and after an error. */
static bool take_file(Reader *reader, PictureFile *file, Arena *arena) {
    Members *members = &reader->members;
    const char *chosen = reader->import->options.member;
    do {
        if (!members_next(members)) return false;
    } while (!picture_name_matches(members->name) || (chosen && !member_is_listed(members->name, chosen)));
    *file = (PictureFile){span_copy(span_of(members->name), arena).bytes};
    bool is_extracted = reader->sizes ? members_extract_start(members, is_enough_to_measure, &file->content)
                                      : members_view(members, &file->content);
    if (is_extracted && open_file(reader, file, arena)) return true;
    blob_close(&file->content);
    return false;
}

static void empty_batch(void *piece) {
    Batch *batch = piece;
    while (batch->count > 0)
        blob_close(&batch->files[--batch->count].content);
    arena_free(&batch->arena);
}

static bool take_batch(void *context, void *piece) {
    Reader *reader = context;
    Batch *batch = piece;
    for (int64_t weight = 0; reader->has_members && batch->count < BATCH_PICTURES && weight < BATCH_WEIGHT;) {
        PictureFile *file = &batch->files[batch->count];
        reader->has_members = take_file(reader, file, &batch->arena);
        batch->count += reader->has_members;
        weight += file->content.span.length;
        if (file->resized.pixels) weight += count_pixels(&file->stored) + count_pixels(&file->resized);
    }
    return batch->count > 0;
}

static void decode_batch(void *context, void *piece) {
    (void)context;
    Batch *batch = piece;
    for (int i = 0; i < batch->count; i++)
        decode_file(&batch->files[i]);
}

static bool add_batch(void *context, void *piece) {
    Reader *reader = context;
    Batch *batch = piece;
    for (const PictureFile *file = batch->files; file < batch->files + batch->count; file++) {
        if (reader->sizes)
            add_to_sizes(reader->sizes, file);
        else
            add_member(reader, file);
    }
    empty_batch(batch);
    spool_store_write_waiting(&reader->import->store);
    return !error_is_set(&reader->fault);
}

static bool visit_pictures(Reader *reader, Blob *archive) {
    static const PipelineSteps STEPS = {sizeof(Batch), PIPELINE_MOST_THREADS, take_batch, decode_batch, add_batch,
                                        empty_batch};
    Import *import = reader->import;
    reader->has_members = members_open(&reader->members, import, archive);
    import->store.error = &reader->fault;
    pipeline_run(&STEPS, reader);
    import->store.error = import->error;
    members_close(&reader->members);
    if (error_is_set(&reader->fault)) *import->error = reader->fault; /* it is of an earlier member than any other */
    return !error_is_set(import->error);
}

static int median_side(const int64_t *counts, int64_t total) {
    int side = 1;
    for (int64_t below = counts[side]; 2 * below < total && side < MEASURED_SIDE;)
        below += counts[++side];
    return side;
}

/* Small pictures of one size stay as they are. Others take the median's proportions, at a size that trains quickly. */
static Shape choose_shape(const Import *import, const Sizes *sizes) {
    int channels = sizes->has_colour ? 3 : 1;
    if (import->options.picture_height)
        return SHAPE(import->options.picture_height, import->options.picture_width, channels);
    int height = median_side(sizes->heights, sizes->count), width = median_side(sizes->widths, sizes->count);
    bool is_uniform = sizes->heights[height] == sizes->count && sizes->widths[width] == sizes->count;
    double longer = fmax(height, width);
    double scale = is_uniform && longer <= LONGEST_KEPT_SIDE ? 1 : fmin(1, USUAL_LONGER_SIDE / longer);
    return SHAPE(size_max(lround(height * scale), 1), size_max(lround(width * scale), 1), channels);
}

static bool add_column(Reader *reader, const char *name, Shape shape, int white_level, Framing framing) {
    Import *import = reader->import;
    bool is_picture = (shape.rank == 2 || (shape.rank == 3 && (shape.sizes[2] == 1 || shape.sizes[2] == 3))) &&
                      size_max(shape.sizes[0], shape.sizes[1]) <= DATA_MAX_PICTURE_SIDE;
    if (is_picture)
        reader->builder = import_add_column(import, span_of(name));
    else
        import_refuse(import, "wrong_shape", "the model's column \"%s\" has the shape %s, which no picture has", name,
                      shape_text(shape).text);
    if (!reader->builder) return false;
    reader->builder->schema.type = COLUMN_TENSOR;
    reader->builder->schema.element = ELEMENT_UINT8;
    reader->builder->schema.shape = shape;
    reader->builder->schema.white_level = white_level;
    reader->builder->schema.framing = framing;

    reader->resized = (Picture){(int)shape.sizes[0], (int)shape.sizes[1], shape.rank == 3 ? (int)shape.sizes[2] : 1,
                                .white_level = white_level ? white_level : UINT16_MAX, .framing = framing};
    import->format = "images";
    import->has_generated_names = import->has_pictures = true;
    return true;
}

/* One white level serves all pictures, so that a darker one stays darker. */
static bool add_measured_column(Reader *reader) {
    const Sizes *sizes = reader->sizes;
    Shape shape = choose_shape(reader->import, sizes);
    int white_level = sizes->has_deep ? picture_white_level_for(sizes->brightest) : 0;
    reader->sizes = NULL;
    return spool_store_has_room(&reader->import->store, size_multiply(sizes->count, shape_count(shape))) &&
           add_column(reader, "image", shape, white_level, (Framing){.is_prescaled = true});
}

/* The column that the model takes pictures in. NULL without a schema, and if it has no such column. */
static const char *find_trained(const Import *import, ColumnSchema *trained) {
    bool is_named =
        import->field && column_schema_from_json(import_find_trained(import, span_of(import->field), 0), trained);
    if (is_named && trained->type == COLUMN_TENSOR) return import->field;
    return import_only_trained(import, COLUMN_TENSOR, trained);
}

/* A model that learnt from floats did not see pixels from 0 to 255, or not for certain. */
static bool add_trained_column(Reader *reader, const char *name, const ColumnSchema *trained) {
    if (trained->element != ELEMENT_UINT8)
        import_warn(reader->import, "picture_scale",
                    "column \"%s\" was %s in training, and pictures are read as numbers from 0 to 255", name,
                    element_name(trained->element));
    return add_column(reader, name, trained->shape, trained->white_level, trained->framing);
}

static void report_losses(const Reader *reader) {
    if (reader->with_more_frames > 0)
        import_warn(reader->import, "first_frame_only",
                    "%" PRId64 " of the pictures have several frames or pages, and only the first is read",
                    reader->with_more_frames);
    if (reader->clipped > 0)
        import_warn(reader->import, "picture_depth",
                    "%" PRId64 " of the pictures have samples above %d, which was white in training and is white here",
                    reader->clipped, reader->resized.white_level);
    bool is_depth_learnt = reader->import->training_schema && reader->builder->schema.white_level;
    if (2 * reader->dark > reader->rows && !is_depth_learnt)
        import_warn(reader->import, "picture_depth",
                    "%" PRId64
                    " of the pictures are nearly black, as a sample of %d is white here; use pictures of one depth",
                    reader->dark, reader->resized.white_level);
}

static bool read_members(Reader *reader, Blob *archive) {
    Import *import = reader->import;
    reader->names = blob_writer_begin(import->store.folder, &reader->fault);
    visit_pictures(reader, archive);
    reader->names.error = import->error;
    if (reader->rows == 0) import_refuse(import, "no_rows", "no picture can be read: %s", reader->first_fault.detail);
    if (reader->skipped > 0)
        import_warn(import, "skipped_pictures",
                    "%" PRId64 " of the pictures cannot be read and are left out, such as %s", reader->skipped,
                    reader->first_fault.detail);
    report_losses(reader);
    Blob names;
    bool is_read = blob_writer_finish(&reader->names, &names) && picture_labels_add(import, names.span);
    blob_close(&names);
    return is_read;
}

bool pictures_read_archive(Import *import, Blob *archive) {
    Reader reader = {import};
    ColumnSchema trained;
    const char *name = find_trained(import, &trained);
    if (name) return add_trained_column(&reader, name, &trained) && read_members(&reader, archive);
    reader.sizes = ARENA_NEW(&import->arena, Sizes);
    return visit_pictures(&reader, archive) && add_measured_column(&reader) && read_members(&reader, archive);
}

static PictureFile read_alone(const Reader *reader, const Blob *blob) {
    PictureFile file = {.content = {blob->span}};
    if (open_file(reader, &file, &reader->import->arena)) decode_file(&file);
    return file;
}

static bool add_column_for(Reader *reader, const Blob *blob) {
    reader->sizes = ARENA_NEW(&reader->import->arena, Sizes);
    PictureFile file = read_alone(reader, blob);
    add_to_sizes(reader->sizes, &file);
    return add_measured_column(reader);
}

bool pictures_read_one(Import *import, Blob *blob) {
    Reader reader = {import};
    ColumnSchema trained;
    const char *name = find_trained(import, &trained);
    if (!name && import->training_schema)
        return import_refuse(import, "wrong_format", "a picture was sent, but the model does not take one picture");
    if (name && name_index_find(&import->names, span_of(name)) >= 0)
        return import_refuse(import, "several_pictures",
                             "the parts of a form are columns of the same rows, and two are pictures for \"%s\"; to "
                             "predict several pictures, send them in a zip, with ?keep=file",
                             name);
    bool has_column = name ? add_trained_column(&reader, name, &trained) : add_column_for(&reader, blob);
    if (!has_column) return false;
    PictureFile file = read_alone(&reader, blob);
    if (error_is_set(&file.fault)) error_set(import->error, file.fault.kind, file.fault.code, "%s", file.fault.detail);
    if (error_is_set(import->error)) return false;
    add_row(&reader, &file);
    report_losses(&reader);
    return import_set_rows(import, 1);
}
