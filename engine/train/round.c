/* One round: a Trainer, whose reports are retold as those of a part of the job. */
#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/train/checkpoint.h"
#include "engine/train/rounds.h"
#include "engine/train/trainer.h"

#include <math.h>

enum { RECORD_FORMAT = 1 };

typedef struct {
    Rounds *rounds;
    Path folder;
    json_t *labels; /* {candidate, fold}, as far as the job has those */
    json_t *record; /* the latest of each kind of event */
    JobObserver observer;
} Round;

/* Steps count on through the job, while each round has its own epochs. */
static void place_in_job(const Round *round, json_t *item) {
    json_object_set_new(item, "step", json_integer(round->rounds->steps + json_integer_at(item, "step")));
    json_object_update(item, round->labels);
}

static void retell_progress(const Round *current, json_t *progress) {
    Rounds *rounds = current->rounds;
    double fraction = (rounds->finished + json_number_at(progress, "fraction")) / rounds->planned;
    double spent = clock_seconds() - rounds->began;
    double eta = fmin(spent * (1 - fraction) / fraction, rounds->time_limit - spent);
    place_in_job(current, progress);
    json_object_set_new(progress, "fraction", json_real(fraction));
    json_object_set_new(progress, "eta_seconds", json_from_double(fmax(0, round(10 * eta) / 10)));
}

static void retell(void *context, const json_t *event) {
    const Round *round = context;
    const char *kind = json_text_at(event, "event");
    json_t *content = json_object_get(event, kind);
    if (text_equals(kind, "start")) return;
    if (!text_equals(kind, "epoch") && !text_equals(kind, "steps")) json_object_set(round->record, kind, content);
    if (text_equals(kind, "result")) return;
    json_t *retold = json_deep_copy(content);
    if (text_equals(kind, "progress")) retell_progress(round, retold);
    if (text_equals(kind, "epoch")) place_in_job(round, retold);
    for (size_t i = 0; text_equals(kind, "steps") && i < json_array_size(retold); i++)
        place_in_job(round, json_array_get(retold, i));
    observer_report(round->rounds->observer, kind, retold);
}

static JobCommand pass_command(void *context) {
    const JobObserver *observer = ((const Round *)context)->rounds->observer;
    return observer->command(observer->context);
}

static Path path_in(const Round *round, const char *name) {
    return path_format("%s/%s", round->folder.text, name);
}

/* It comes last, so a round that has one is whole. */
static bool save_record(Round *round, Trainer *trainer) {
    Rounds *rounds = round->rounds;
    if (!history_sync(&trainer->history, rounds->error)) return false;
    json_object_update_new(round->record,
                           json_pack("{s:i, s:O, s:I, s:f}", "format", RECORD_FORMAT, "subject", trainer->subject,
                                     "history_length", (json_int_t)trainer->history.length, "runtime",
                                     clock_seconds() - rounds->began));
    char *text = json_to_text(round->record);
    bool is_saved = file_save(path_in(round, JOB_RECORD_FILE).text, text, strlen(text), rounds->error);
    free(text);
    return is_saved;
}

/* The trainer keeps the time of the whole job, so that its limit is the job's. */
static JobOutcome train(Round *round, Setup *setup) {
    Rounds *rounds = round->rounds;
    JobOutcome outcome = JOB_FAILED;
    if (!folder_create(round->folder.text, rounds->error)) return outcome;
    Trainer trainer;
    if (trainer_open(&trainer, setup, round->folder.text, &round->observer, rounds->error)) {
        trainer.position.runtime = fmax(trainer.position.runtime, clock_seconds() - rounds->began);
        rounds->began = clock_seconds() - trainer.position.runtime;
        outcome = trainer_run(&trainer);
        if (outcome != JOB_SUCCEEDED) trainer_report_last_steps(&trainer);
        if (outcome == JOB_SUCCEEDED && !save_record(round, &trainer)) outcome = JOB_FAILED;
    }
    trainer_close(&trainer);
    return outcome;
}

/* NULL unless the round is finished, as this setup would have it, and its files are sound. Only one of a newer release
 * is an error, since any other can be trained again. */
static json_t *load_record(const Round *round, const Setup *setup) {
    json_auto_t *record = json_load_file(path_in(round, JOB_RECORD_FILE).text, 0, NULL);
    json_auto_t *subject = checkpoint_subject(setup);
    json_int_t format = json_integer_at(record, "format");
    if (format > RECORD_FORMAT)
        error_set(round->rounds->error, ERROR_CONFLICT, "newer_format",
                  "a fold's record has format %lld, and this traind reads up to %d; upgrade it", (long long)format,
                  RECORD_FORMAT);
    if (format != RECORD_FORMAT || !json_equal(json_object_get(record, "subject"), subject)) return NULL;
    Model *model = model_load(path_in(round, JOB_MODEL_FILE).text, &(Error){0});
    bool is_sound = model && model->is_ours;
    model_free(model);
    return is_sound ? json_incref(record) : NULL;
}

static JobOutcome replay(Round *round, json_t *record) {
    Rounds *rounds = round->rounds;
    History history = {.length = json_integer_at(record, "history_length")};
    bool is_replayed = history_open(&history, round->folder.text, &round->observer, rounds->error);
    history_close(&history);
    rounds->began = clock_seconds() - json_number_at(record, "runtime");
    observer_report(&round->observer, "progress", json_incref(json_object_get(record, "progress")));
    json_object_update(round->record, record);
    return is_replayed ? JOB_SUCCEEDED : JOB_FAILED;
}

JobOutcome round_run(Rounds *rounds, Setup *setup, const char *candidate, json_t *records) {
    json_auto_t *labels = json_pack("{s:s*}", "candidate", candidate), *record = json_object();
    if (setup->fold_count) json_object_set_new(labels, "fold", json_integer(setup->fold + 1));
    Round round = {rounds, job_round_folder(rounds->folder, rounds->finished + 1), labels, record};
    round.observer = (JobObserver){&round, retell, pass_command};
    json_auto_t *earlier = load_record(&round, setup);
    if (error_is_set(rounds->error)) return JOB_FAILED;
    JobOutcome outcome = earlier ? replay(&round, earlier) : train(&round, setup);
    if (outcome != JOB_SUCCEEDED) return outcome;
    const char *reason = json_text_at(json_object_get(record, "result"), "stop_reason");
    if (text_equals(reason, "stopped")) rounds->interruption = "stopped";
    if (text_equals(reason, "time_limit")) rounds->interruption = "time_limit";
    rounds->steps += json_integer_at(json_object_get(record, "progress"), "step");
    json_object_update_new(
        record, json_pack("{s:i, s:I}", "round", ++rounds->finished, "rows", (json_int_t)setup->validation_rows.count));
    json_array_append(records, record);
    return JOB_SUCCEEDED;
}
