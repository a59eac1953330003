#include "service/federation/vertical/directions.h"

#include "engine/base/json.h"
#include "engine/base/safetensors.h"
#include "engine/base/text.h"
#include "engine/base/vectors.h"
#include "service/federation/vertical/protocol.h"

static const char TENSOR[] = "directions", SUBJECT_KEY[] = "training_rows";
/* A part that is so much shorter than its vector is only rounding. */
static const double LEAST_NEW_SHARE = 1e-9;

bool directions_open(Directions *directions, const char *folder, RowSet training, int64_t length, Arena *arena,
                     Error *error) {
    *directions = (Directions){0, length, arena_alloc(arena, VERTICAL_MOST_PASSES * (size_t)length, sizeof(double)),
                               path_format("%s/directions", folder)};
    Sha256 *hash = sha256_create();
    sha256_add(hash, training.list + training.first, (size_t)training.count * sizeof *training.list);
    sha256_finish(hash, directions->subject);
    sha256_free(hash);

    SCOPED_ARENA scratch = {0};
    const TensorFile *file = safetensors_open_in(&scratch, directions->file.text, &(Error){0});
    const Tensor *saved = file && file->is_verified ? safetensors_find(file, TENSOR) : NULL;
    if (!saved) return folder_create(folder, error);
    if (!text_equals(json_text_at(file->metadata, SUBJECT_KEY), directions->subject))
        return message_refuse(error, "its keys are not those that this job began with");
    int64_t count = saved->shape.sizes[0];
    if (saved->type != TENSOR_FLOAT64 || count > VERTICAL_MOST_PASSES ||
        !shape_equals(saved->shape, SHAPE(count, length)))
        return true;
    directions->count = count;
    memcpy(directions->vectors, saved->bytes, (size_t)tensor_bytes(saved));
    return true;
}

/* Gram–Schmidt twice, since once leaves too much rounding. */
bool directions_add(Directions *directions, const double *vector, Error *error) {
    int64_t length = directions->length;
    double *added = memcpy(direction_at(directions, directions->count), vector, (size_t)length * sizeof *vector);
    for (int64_t i = 0; i < 2 * directions->count; i++) {
        const double *earlier = direction_at(directions, i % directions->count);
        vector_add_scaled(added, earlier, -vector_dot(added, earlier, length), length);
    }
    double norm = sqrt(vector_dot(added, added, length));
    if (norm > LEAST_NEW_SHARE * sqrt(vector_dot(vector, vector, length)))
        vector_scale(added, 1 / norm, length);
    else
        memset(added, 0, (size_t)length * sizeof *added);
    directions->count++;
    json_auto_t *metadata = json_pack("{s:s}", SUBJECT_KEY, directions->subject);
    Tensor all = {TENSOR, TENSOR_FLOAT64, SHAPE(directions->count, length), (const char *)directions->vectors};
    return safetensors_save(directions->file.text, metadata, &all, 1, error);
}

bool directions_leave_more(const Directions *directions, int64_t count) {
    return vector_dot(directions->vectors, directions->vectors, count * directions->length) <
           (double)directions->length - 0.5;
}

void directions_combine(const Directions *directions, const double *steps, int64_t count, double *coefficients) {
    memset(coefficients, 0, (size_t)directions->length * sizeof *coefficients);
    for (int64_t i = 0; i < count; i++)
        vector_add_scaled(coefficients, direction_at(directions, i), steps[i], directions->length);
}
