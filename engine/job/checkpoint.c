#include "engine/job/checkpoint.h"

#include "engine/base/memory.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>

static const char FORMAT_KEY[] = "traind_checkpoint", SUBJECT_KEY[] = "traind_subject";
static const char *const FILE_NAMES[] = {"checkpoint", "checkpoint.previous"};

static Path path_of(const char *folder, size_t age) {
    return path_format("%s/%s", folder, FILE_NAMES[age]);
}

static Tensor tensor_of(const StateEntry *entry) {
    const TensorType *types[] = {
        [STATE_FLOAT32] = TENSOR_FLOAT32, [STATE_FLOAT64] = TENSOR_FLOAT64, [STATE_INT64] = TENSOR_INT64};
    return (Tensor){entry->name, types[entry->type], SHAPE(entry->count), entry->elements};
}

json_t *checkpoint_subject(const Choice *choice, int fold) {
    const VariableTable *table = &choice->design.variables;
    json_t *variables = json_object();
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++)
        json_object_set_new(
            variables, variable->name,
            json_pack("{s:o, s:I}", "shape", shape_to_json(variable->shape), "offset", (json_int_t)variable->offset));
    return json_pack("{s:s?, s:i, s:i, s:o}", "candidate", choice->candidate, "fold", fold + 1, "folds",
                     choice->prepared->fold_count, "variables", variables);
}

/* Between the rename and the end of the save, the previous checkpoint is the newest. */
bool checkpoint_save(const State *state, const json_t *subject, const char *folder, Error *error) {
    state_fetch(state, STATE_TO_READ);
    if (error_is_set(error)) return false;
    if (rename(path_of(folder, 0).text, path_of(folder, 1).text) != 0 && errno != ENOENT)
        return error_from_errno(error, "cannot set the last checkpoint aside");
    SCOPED_ARENA arena = {0};
    TensorFile all = {0};
    for (int i = 0; i < state->count; i++)
        *ARENA_PUSH(&arena, all.tensors, all.count) = tensor_of(&state->entries[i]);
    if (state->growing.save) state->growing.save(state->growing.owner, &all, &arena);
    SCOPED char *subject_text = json_to_text(subject);
    json_auto_t *metadata =
        json_pack("{s:o, s:s}", FORMAT_KEY, json_sprintf("%d", CHECKPOINT_FORMAT), SUBJECT_KEY, subject_text);
    return safetensors_save(path_of(folder, 0).text, metadata, all.tensors, all.count, error);
}

struct PendingCheckpoint {
    State copy; /* its arena has all the rest */
    json_t *subject;
    Path folder;
    pthread_t thread;
    bool has_thread;
    Error error;
};

static void *save_pending(void *context) {
    PendingCheckpoint *pending = context;
    checkpoint_save(&pending->copy, pending->subject, pending->folder.text, &pending->error);
    return NULL;
}

static bool copy_state(State *copy, const State *state, Error *error) {
    state_fetch(state, STATE_TO_READ);
    for (const StateEntry *entry = state->entries; entry < state->entries + state->count; entry++) {
        Tensor tensor = tensor_of(entry);
        void *elements = arena_try_alloc(&copy->arena, tensor_bytes(&tensor), 1, error);
        if (error_is_set(error)) return false;
        memcpy(elements, entry->elements, (size_t)tensor_bytes(&tensor));
        state_add(copy, entry->name, entry->type, elements, entry->count);
    }
    return true;
}

PendingCheckpoint *checkpoint_begin(const State *state, const json_t *subject, const char *folder, Error *error) {
    assert(!state->growing.save);
    PendingCheckpoint *pending = memory_alloc(1, sizeof *pending);
    pending->subject = arena_keep_json(&pending->copy.arena, json_deep_copy(subject));
    pending->folder = path_format("%s", folder);
    if (copy_state(&pending->copy, state, error)) {
        errno = pthread_create(&pending->thread, NULL, save_pending, pending);
        pending->has_thread = errno == 0 || error_from_errno(error, "cannot start a thread for a checkpoint");
    }
    if (!pending->has_thread) checkpoint_await(&pending, error);
    return pending;
}

bool checkpoint_await(PendingCheckpoint **pending, Error *error) {
    PendingCheckpoint *own = *pending;
    if (!own) return true;
    if (own->has_thread) pthread_join(own->thread, NULL);
    bool is_saved =
        !error_is_set(&own->error) || error_set(error, own->error.kind, own->error.code, "%s", own->error.detail);
    arena_free(&own->copy.arena);
    free(own);
    *pending = NULL;
    return is_saved;
}

static bool open_checkpoint(TensorFile *file, const char *folder, size_t age, Error *error) {
    if (!safetensors_open(file, path_of(folder, age).text, error)) return false;
    const char *format = json_text_at(file->metadata, FORMAT_KEY);
    if (!file->is_verified || !format)
        return error_set(error, ERROR_INVALID, "invalid_checkpoint", "it lacks its checksum or its format");
    return strtol(format, NULL, 10) <= CHECKPOINT_FORMAT ||
           error_set(error, ERROR_CONFLICT, "newer_format",
                     "the checkpoint has format %.20s, and this traind reads up to %d; upgrade it", format,
                     CHECKPOINT_FORMAT);
}

static bool matches(const TensorFile *file, const State *state, const json_t *subject, Error *error) {
    json_auto_t *own = json_loads(json_text_at(file->metadata, SUBJECT_KEY), 0, NULL);
    if (!json_equal(own, subject))
        return error_set(error, ERROR_INVALID, "invalid_checkpoint", "it is of other layers or another fold");
    for (int i = 0; i < state->count; i++) {
        Tensor wanted = tensor_of(&state->entries[i]);
        const Tensor *found = safetensors_find(file, wanted.name);
        if (!found && state->entries[i].is_optional) continue;
        if (!found || found->type != wanted.type || !shape_equals(found->shape, wanted.shape))
            return error_set(error, ERROR_INVALID, "invalid_checkpoint", "its \"%s\" does not fit this job",
                             wanted.name);
    }
    return true;
}

bool checkpoint_restore(State *state, const json_t *subject, const char *folder, json_t *warnings, Error *error) {
    for (size_t age = 0; age < COUNT_OF(FILE_NAMES); age++) {
        TensorFile file;
        Error fault = {0};
        bool is_sound = open_checkpoint(&file, folder, age, &fault) && matches(&file, state, subject, &fault) &&
                        (!state->growing.restore || state->growing.restore(state->growing.owner, &file, &fault));
        if (is_sound) state_fetch(state, STATE_TO_WRITE);
        for (int i = 0; is_sound && i < state->count; i++) {
            const Tensor *tensor = safetensors_find(&file, state->entries[i].name);
            if (tensor) memcpy(state->entries[i].elements, tensor->bytes, (size_t)tensor_bytes(tensor));
        }
        safetensors_close(&file);
        if (is_sound) return true;
        if (fault.kind == ERROR_NOT_FOUND) continue;
        if (fault.kind != ERROR_INVALID) return error_set(error, fault.kind, fault.code, "%s", fault.detail);
        warning_add(warnings, "damaged_checkpoint",
                    "a checkpoint could not be used (%s), so the work since the one before was done again",
                    fault.detail);
        /* Else the next save would keep it in place of the sound one. */
        if (!path_remove(path_of(folder, age).text, error)) return false;
    }
    return true;
}

static bool check_checkpoints(const char *folder, Error *error) {
    for (size_t age = 0; age < COUNT_OF(FILE_NAMES); age++) {
        TensorFile file;
        Error fault = {0};
        open_checkpoint(&file, folder, age, &fault);
        safetensors_close(&file);
        if (error_is_set(&fault) && fault.kind != ERROR_NOT_FOUND)
            return error_set(error, fault.kind, fault.code, "%s: %s", FILE_NAMES[age], fault.detail);
    }
    return true;
}

CheckpointList job_list_checkpoints(const char *folder) {
    CheckpointList list = {0};
    for (size_t age = 0; age < COUNT_OF(FILE_NAMES); age++) {
        TensorFile file;
        const Tensor *epoch =
            open_checkpoint(&file, folder, age, &(Error){0}) ? safetensors_find(&file, "position/epoch") : NULL;
        if (epoch && tensor_bytes(epoch) == sizeof(int64_t)) memcpy(&list.epochs[age], epoch->bytes, sizeof(int64_t));
        safetensors_close(&file);
    }
    return list;
}

bool job_keep_checkpoint(const char *folder, int64_t epoch, Error *error) {
    CheckpointList list = job_list_checkpoints(folder);
    for (size_t age = 0; age < COUNT_OF(FILE_NAMES); age++)
        if (epoch == 0 || list.epochs[age] != epoch) path_remove(path_of(folder, age).text, error);
    return !error_is_set(error);
}

Path fit_folder(const char *job_folder, int number) {
    return number ? path_format("%s/round_%d", job_folder, number) : path_format("%s", job_folder);
}

bool job_check_folder(const char *folder, Error *error) {
    for (int number = 1; path_exists(fit_folder(folder, number).text); number++)
        if (!check_checkpoints(fit_folder(folder, number).text, error)) return false;
    return check_checkpoints(folder, error);
}
