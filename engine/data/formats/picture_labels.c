#include "engine/data/formats/picture_labels.h"

#include "engine/base/memory.h"
#include "engine/data/cells/frame_builder.h"
#include "engine/data/formats/members.h"

enum { OWN_FOLDER = -1, DEEPEST_LEVEL = 32 };

static const char *next_name(const char *name) {
    return name + strlen(name) + 1;
}

/* Levels count from 0 at the top of the archive. Empty if the picture does not lie so deep. */
static Span folder_at(const char *name, int level) {
    Span folder = span_first(span_of(name), 0);
    for (int depth = 0; level == OWN_FOLDER || depth <= level; depth++) {
        const char *slash = strchr(name, '/');
        if (!slash) return level == OWN_FOLDER ? folder : span_first(folder, 0);
        folder = span_between(name, slash);
        name = slash + 1;
    }
    return folder;
}

static bool is_among(Span word, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (span_spells(word, words[i])) return true;
    return false;
}

/* Such as train, seg_test, batch2 or set_a, but not part_ok. */
static bool names_a_part(Span folder) {
    static const char *const USES[] = {"train", "training", "test",    "testing", "val",      "valid",  "validation",
                                       "dev",   "eval",     "holdout", "pred",    "trainset", "testset"};
    static const char *const PIECES[] = {"split", "fold", "batch", "part", "shard", "set"};
    bool has_piece = false, has_number = false, has_other_word = false;
    for (int64_t start = 0, end = 0; start < folder.length; start = ++end) {
        while (end < folder.length && byte_is_letter(folder.bytes[end]))
            end++;
        Span word = {folder.bytes + start, end - start};
        if (is_among(word, USES, COUNT_OF(USES))) return true;
        bool is_piece = is_among(word, PIECES, COUNT_OF(PIECES));
        has_piece |= is_piece;
        has_other_word |= !is_piece && word.length > 1;
        has_number |= end < folder.length && byte_is_digit(folder.bytes[end]);
    }
    return has_piece && (has_number || !has_other_word);
}

/* Such as 2023, 2023-05-01 or 20230501. */
static bool names_a_date(Span folder) {
    size_t digits = strspn(folder.bytes, "0123456789");
    return (span_starts_with(folder, SPAN("19")) || span_starts_with(folder, SPAN("20"))) && digits >= 4 && digits <= 8;
}

/* What is true of all the folders at one level. */
typedef struct {
    bool exist, differ, are_parts, are_dates, are_chosen;
    bool have_folders; /* some do; only those need be named like parts, as in train/cat beside unlabelled */
} Level;

static Level survey_level(const Import *import, Span names, int depth) {
    Level level = {.are_parts = true, .are_dates = true, .are_chosen = import->options.member != NULL};
    Span previous = SPAN("");
    bool had_folder = false;
    for (const char *name = names.bytes; name < span_end(names); name = next_name(name)) {
        Span folder = folder_at(name, depth);
        if (folder.length == 0) continue;
        bool is_new = !span_equals(folder, previous), has_folder = folder_at(name, depth + 1).length > 0;
        if (!is_new && has_folder == had_folder) continue;
        level.differ |= level.exist && is_new;
        level.exist = true;
        if (has_folder && !level.have_folders) level.are_parts = level.have_folders = true;
        if (has_folder == level.have_folders) level.are_parts &= names_a_part(folder);
        level.are_dates &= names_a_date(folder);
        level.are_chosen = level.are_chosen && member_list_has(import->options.member, folder);
        previous = folder;
        had_folder = has_folder;
    }
    return level;
}

/* How likely the level is to hold the classes; 0 if it cannot. */
static int rank_level(Level level) {
    if (level.are_parts && !level.differ) return 0;
    if (level.are_parts) return level.have_folders ? 1 : 2; /* test_ok beside test_bad */
    if (level.are_dates) return level.differ ? 3 : 0;
    if (!level.differ) return 1;
    return level.are_chosen ? 5 : 4;
}

/* The classes are the topmost folders that differ. With a single class, they are the deepest that have a name. */
static int find_level_of_classes(const Import *import, Span names) {
    int best = OWN_FOLDER, best_rank = 0;
    for (int depth = 0; depth < DEEPEST_LEVEL; depth++) {
        Level level = survey_level(import, names, depth);
        if (!level.exist) break;
        int rank = rank_level(level);
        if (rank <= best_rank && !(rank == 1 && best_rank == 1)) continue;
        best = depth;
        best_rank = rank;
    }
    return best;
}

typedef struct {
    Span names;
    int level;
    int label_column, file_column; /* -1 where there is none */
} Labelling;

/* With train/cat beside test/cat, a model would learn from the pictures that were meant to test it. */
static void report_mixed_folders(Import *import, const Labelling *labelling) {
    const char *first = labelling->names.bytes;
    Span first_above = span_between(first, folder_at(first, labelling->level).bytes);
    for (const char *name = labelling->names.bytes; name < span_end(labelling->names); name = next_name(name)) {
        if (span_equals(span_between(name, folder_at(name, labelling->level).bytes), first_above)) continue;
        import_warn(import, "mixed_folders",
                    "the classes' folders are not side by side, as in \"%.200s\" and \"%.200s\"; all are read; to read "
                    "only some, name a folder with member=",
                    first, name);
        return;
    }
}

static void report_inner_folders(Import *import, const Labelling *labelling) {
    for (const char *name = labelling->names.bytes; name < span_end(labelling->names); name = next_name(name)) {
        Span label = folder_at(name, labelling->level);
        if (label.length == 0 || label.bytes == folder_at(name, OWN_FOLDER).bytes) continue;
        import_warn(import, "inner_folders",
                    "\"%.200s\" has the label \"%s\", not that of its own folder; if other folders are the classes, "
                    "list them with member=",
                    name, span_excerpt(label).text);
        return;
    }
}

static void scan_names(FrameBuilder *frame, void *context) {
    const Labelling *labelling = context;
    int64_t place = 0;
    for (const char *name = labelling->names.bytes; name < span_end(labelling->names); name = next_name(name)) {
        frame_begin_row(frame, ++place);
        if (labelling->label_column >= 0)
            frame_put_text(frame, labelling->label_column, folder_at(name, labelling->level));
        if (labelling->file_column >= 0) frame_put_text(frame, labelling->file_column, span_of(name));
        if (!frame_end_row(frame)) return;
    }
}

/* The files' names say which answer is whose; in training they would give the class away. */
bool picture_labels_add(Import *import, Span names) {
    FrameBuilder *frame = frame_builder_new(import, "picture", false);
    Labelling labelling = {names, import_is_legacy(import) ? OWN_FOLDER : find_level_of_classes(import, names), -1, -1};
    bool has_folders = span_contains(names, SPAN("/"));
    if (has_folders) labelling.label_column = frame_add_column(frame, SPAN("label"));
    if (labelling.label_column >= 0) frame_expect_labels(frame, labelling.label_column);
    bool is_answered = import->training_schema && import->is_for_prediction;
    if (is_answered || !has_folders) labelling.file_column = frame_add_column(frame, SPAN("file"));
    if (!import->training_schema) {
        if (!has_folders)
            import_warn(import, "no_labels", "the pictures are not in a folder for each class, so they have no label");
        report_mixed_folders(import, &labelling);
        report_inner_folders(import, &labelling);
    }
    bool is_read = frame_fill(frame, scan_names, &labelling);
    frame_builder_free(frame);
    return is_read;
}
