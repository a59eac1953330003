#include "engine/job/history.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"

#include <unistd.h>

/* Each doubling of the steps adds this many records. */
enum { STEPS_PER_DOUBLING = 1024, MOST_PENDING_STEPS = 1024 };

void history_join(History *history, State *state) {
    state_add_integer(state, "history/length", &history->length);
    state_add_number(state, "history/loss_sum", &history->loss_sum);
    state_add_integer(state, "history/step_count", &history->step_count);
}

/* A damaged line loses a point of a curve, which is no reason to lose the job. */
static void replay(History *history) {
    SCOPED char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, history->file)) > 0;) {
        json_t *event = json_loadb(line, (size_t)length, 0, NULL);
        if (event) report_history(history->reporter, event);
    }
}

bool history_open(History *history, const char *folder, const Reporter *reporter, Error *error) {
    history->reporter = reporter;
    history->pending_steps = json_array();
    history->file = fopen(path_format("%s/history", folder).text, "a+e");
    if (!history->file || ftruncate(fileno(history->file), history->length) != 0)
        return error_from_errno(error, "cannot open the job's history");
    if (!reporter->is_one_of_several) report_event(reporter, "start", NULL);
    replay(history);
    return fseek(history->file, 0, SEEK_END) == 0 || error_from_errno(error, "cannot read the job's history");
}

void history_close(History *history) {
    if (history->file) fclose(history->file);
    json_decref(history->pending_steps);
    *history = (History){0};
}

static void record(History *history, const char *kind, json_t *value) {
    json_t *event = json_pack("{s:s, s:o}", "event", kind, kind, value);
    json_write(history->file, event);
    putc('\n', history->file);
    report_history(history->reporter, event);
}

void history_flush(History *history) {
    if (json_array_size(history->pending_steps) == 0) return;
    record(history, "steps", history->pending_steps);
    history->pending_steps = json_array();
}

void history_add_step(History *history, int64_t step, double loss, double learning_rate, bool must_keep) {
    if (!history->file) return;
    history->loss_sum += loss;
    history->step_count++;
    int64_t stride = size_max(1, history->least_stride);
    while (step > 2 * stride * STEPS_PER_DOUBLING)
        stride *= 2;
    if (step % stride != 0 && !must_keep) return;
    json_array_append_new(history->pending_steps,
                          json_pack("{s:I, s:o, s:o}", "step", (json_int_t)step, "loss",
                                    json_from_double(history->loss_sum / (double)history->step_count), "learning_rate",
                                    json_from_double(learning_rate)));
    history->loss_sum = 0;
    history->step_count = 0;
    if (json_array_size(history->pending_steps) == MOST_PENDING_STEPS) history_flush(history);
}

void history_add_epoch(History *history, json_t *epoch) {
    if (history->file)
        record(history, "epoch", epoch);
    else
        json_decref(epoch);
}

bool history_sync(History *history, Error *error) {
    history_flush(history);
    if (!stream_finish(history->file, error)) return false;
    history->length = ftell(history->file);
    return fsync(fileno(history->file)) == 0 || error_from_errno(error, "cannot sync the job's history");
}
