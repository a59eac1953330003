/* Pictures as a dataset: one alone, or an archive in which each lies in the folder of its class. */
#include "engine/base/memory.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/members.h"
#include "engine/data/formats/picture.h"
#include "engine/data/formats/picture_labels.h"

enum { USUAL_LONGER_SIDE = 64, LONGEST_KEPT_SIDE = 128, MEASURED_SIDE = 8192, DARK_LEVEL = 16 };

/* How many pictures have each height and each width. */
typedef struct {
    int64_t heights[MEASURED_SIDE + 1], widths[MEASURED_SIDE + 1], count;
    bool has_colour, has_deep;
    double brightest; /* of the deep pictures' samples */
} Sizes;

typedef struct {
    Import *import;
    Sizes *sizes;
    ColumnBuilder *builder;
    Picture resized;
    BlobWriter names; /* of the pictures that were read, each with its NUL */
    int64_t rows, skipped;
    int64_t with_more_frames, clipped, dark;
    Error first_fault;
} Reader;

typedef void Visitor(Reader *reader, const char *name, Span bytes);

static bool visit_pictures(Reader *reader, Blob *archive, Visitor *visit) {
    Import *import = reader->import;
    Members members;
    bool is_open = members_open(&members, import, archive);
    while (is_open && members_next(&members)) {
        if (!picture_name_matches(members.name)) continue;
        if (import->options.member && !member_is_listed(members.name, import->options.member)) continue;
        Blob content;
        if (members_extract(&members, &content)) visit(reader, members.name, content.span);
        blob_close(&content);
    }
    members_close(&members);
    return !error_is_set(import->error);
}

static void measure(Reader *reader, const char *name, Span bytes) {
    (void)name;
    Picture picture;
    if (!picture_measure(bytes, &picture, &(Error){0})) return;
    reader->sizes->heights[size_min(picture.height, MEASURED_SIDE)]++;
    reader->sizes->widths[size_min(picture.width, MEASURED_SIDE)]++;
    reader->sizes->count++;
    reader->sizes->has_colour |= picture.channels > 1;
    if (!picture.is_deep || !import_count_unpacked(reader->import, (int64_t)picture.height * picture.width)) return;
    Picture dot = {1, 1, 1, (uint8_t[1]){0}, .white_level = UINT16_MAX};
    if (!picture_decode(bytes, &dot, &(Error){0})) return;
    reader->sizes->has_deep = true;
    reader->sizes->brightest = fmax(reader->sizes->brightest, dot.brightest);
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

static bool add_column(Reader *reader, const char *name, Shape shape, int white_level) {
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

    reader->resized = (Picture){(int)shape.sizes[0], (int)shape.sizes[1], shape.rank == 3 ? (int)shape.sizes[2] : 1,
                                arena_alloc(&import->arena, (size_t)shape_count(shape), 1),
                                .white_level = white_level ? white_level : UINT16_MAX};
    import->format = "images";
    import->has_generated_names = import->has_pictures = true;
    return true;
}

/* One white level serves all pictures, so that a darker one stays darker. */
static bool add_measured_column(Reader *reader, Shape shape) {
    const Sizes *sizes = reader->sizes;
    return add_column(reader, "image", shape, sizes->has_deep ? picture_white_level_for(sizes->brightest) : 0);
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
    if (!add_column(reader, name, trained->shape, trained->white_level)) return false;
    reader->builder->schema.framing = reader->resized.framing = trained->framing;
    return true;
}

static bool decode(Reader *reader, Span bytes, Error *error) {
    Picture stored;
    if (!picture_measure(bytes, &stored, error)) return false;
    if (!import_count_unpacked(reader->import, (int64_t)stored.height * stored.width)) return false;
    if (!picture_decode(bytes, &reader->resized, error)) return false;
    column_builder_add_bytes(reader->builder, reader->resized.pixels, shape_count(reader->builder->schema.shape));
    reader->rows++;
    reader->with_more_frames += stored.has_more_frames;
    reader->clipped += reader->resized.brightest > reader->resized.white_level;
    reader->dark += stored.is_deep && reader->resized.brightest * UINT8_MAX / reader->resized.white_level < DARK_LEVEL;
    return true;
}

/* A large collection often has a few damaged files. For a prediction, though, each row must get its answer. */
static void add_member(Reader *reader, const char *name, Span bytes) {
    Error fault = {0};
    if (decode(reader, bytes, &fault)) {
        blob_writer_append(&reader->names, name, (int64_t)strlen(name) + 1);
        return;
    }
    reader->skipped++;
    bool is_fatal =
        (reader->import->training_schema && reader->import->is_for_prediction) || fault.kind == ERROR_INTERNAL;
    error_set(is_fatal ? reader->import->error : &reader->first_fault, fault.kind, fault.code, "%s: %s", name,
              fault.detail);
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
    reader->names = blob_writer_begin(import->store.folder, import->error);
    visit_pictures(reader, archive, add_member);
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

static Reader begin_reader(Import *import) {
    return (Reader){.import = import, .sizes = arena_alloc(&import->arena, 1, sizeof(Sizes))};
}

bool pictures_read_archive(Import *import, Blob *archive) {
    Reader reader = begin_reader(import);
    ColumnSchema trained;
    const char *name = find_trained(import, &trained);
    if (name) return add_trained_column(&reader, name, &trained) && read_members(&reader, archive);
    if (!visit_pictures(&reader, archive, measure)) return false;
    Shape shape = choose_shape(import, reader.sizes);
    return spool_store_has_room(&import->store, size_multiply(reader.sizes->count, shape_count(shape))) &&
           add_measured_column(&reader, shape) && read_members(&reader, archive);
}

bool pictures_read_one(Import *import, Blob *blob) {
    Reader reader = begin_reader(import);
    ColumnSchema trained;
    const char *name = find_trained(import, &trained);
    if (!name && import->training_schema)
        return import_refuse(import, "wrong_format", "a picture was sent, but the model does not take one picture");
    if (name && name_index_find(&import->names, span_of(name)) >= 0)
        return import_refuse(import, "several_pictures",
                             "the parts of a form are columns of the same rows, and two are pictures for \"%s\"; to "
                             "predict several pictures, send them in a zip, with ?keep=file",
                             name);
    if (!name) measure(&reader, "", blob->span);
    bool has_column = name ? add_trained_column(&reader, name, &trained)
                           : add_measured_column(&reader, choose_shape(import, reader.sizes));
    if (!has_column || !decode(&reader, blob->span, import->error)) return false;
    report_losses(&reader);
    return import_set_rows(import, 1);
}
