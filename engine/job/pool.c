#include "engine/job/pool.h"

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/job/backbones.h"
#include "engine/job/checkpoint.h"
#include "engine/job/held_out.h"
#include "engine/job/trainer.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct Batch Batch;

typedef struct {
    Batch *batch;
    CrossValidation *member;
    int fold;
    Reporter reporter;
    enum { TASK_WAITING, TASK_RUNNING, TASK_FINISHED, TASK_ABANDONED } state;
    Progress progress;
    json_t *untold; /* its epochs and steps, until the fits before it have ended */
    JobOutcome outcome;
    Error error;
} FitTask;

/* The fits of one call. */
struct Batch {
    FitPool *pool;
    const Ensemble *ensemble;
    FitKind kind;
    FitTask *tasks;
    int task_count;
    atomic_bool is_halted;                     /* a fit has failed or is suspended, and so the others are to be */
    pthread_mutex_t encoding[MOST_CANDIDATES]; /* by a member's index: guards its arena and its encoded rows */
    pthread_mutex_t mutex;                     /* guards the pool, the tasks' states and progress, and these: */
    int next, front;                           /* the first that has not begun, and that has not ended */
};

static json_t *name_fit(json_t *item, const CrossValidation *member, int fold) {
    if (member->choice.candidate) json_object_set_new(item, "candidate", json_string(member->choice.candidate));
    if (member->choice.prepared->fold_count) json_object_set_new(item, "fold", json_integer(fold + 1));
    return item;
}

/* Steps count on through the job, while each fit has its own epochs. */
static json_t *place_in_job(const FitTask *task, json_t *item) {
    if (!item) return NULL;
    json_object_set_new(item, "step", json_integer(task->batch->pool->steps + json_integer_at(item, "step")));
    name_fit(item, task->member, task->fold);
    if (task->batch->kind == FITS_REFIT) json_object_set_new(item, "refit", json_true());
    return item;
}

static void tell_history(const FitTask *task) {
    json_t *event, *step;
    size_t index, step_index;
    json_array_foreach (task->untold, index, event) {
        place_in_job(task, json_object_get(event, "epoch"));
        json_array_foreach (json_object_get(event, "steps"), step_index, step)
            place_in_job(task, step);
        report_history(&task->batch->pool->reporter, json_incref(event));
    }
    json_array_clear(task->untold);
}

/* It names the front fit, and counts the work of all. */
static void tell_progress(const FitTask *front) {
    const Batch *batch = front->batch;
    const Reporter *reporter = &batch->pool->reporter;
    Progress progress = front->progress;
    double done = batch->pool->finished + progress.fraction, spent = clock_seconds() - reporter->began;
    for (const FitTask *task = front + 1; task < batch->tasks + batch->next; task++) {
        done += task->progress.fraction;
        if (task->state == TASK_RUNNING) progress.samples_per_second += task->progress.samples_per_second;
    }
    progress.fraction = done / batch->pool->planned;
    progress.eta_seconds = fmin(spent * (1 - progress.fraction) / progress.fraction, reporter->time_limit - spent);
    report_event(reporter, "progress", place_in_job(front, progress_to_json(progress)));
}

static void on_event(void *context, const json_t *event) {
    FitTask *task = context;
    Batch *batch = task->batch;
    Reporter *reporter = &batch->pool->reporter;
    const json_t *progress = json_object_get(event, "progress");
    bool is_history = json_object_get(event, "epoch") || json_object_get(event, "steps");
    if (!progress && batch->kind == FITS_ONLY_SCORED) return;
    pthread_mutex_lock(&batch->mutex);
    /* A fit that resumes knows how long the job has run. */
    reporter->began = fmin(reporter->began, task->reporter.began);
    if (progress) task->progress = progress_from_json(progress);
    if (is_history) json_array_append_new(task->untold, json_deep_copy(event));
    if (task == &batch->tasks[batch->front]) {
        tell_history(task);
        if (progress) tell_progress(task);
        if (!progress && !is_history) reporter->observer->report(reporter->observer->context, event);
    }
    pthread_mutex_unlock(&batch->mutex);
}

static JobCommand next_command(void *context, int64_t finished_epochs) {
    const Batch *batch = ((const FitTask *)context)->batch;
    const JobObserver *observer = batch->pool->reporter.observer;
    return batch->is_halted ? JOB_SUSPEND : observer->command(observer->context, finished_epochs);
}

static bool encode_once(FitTask *task) {
    CrossValidation *member = task->member;
    pthread_mutex_t *mutex = &task->batch->encoding[member->index];
    pthread_mutex_lock(mutex);
    bool is_encoded =
        member->encoded.choice || choice_encode(&member->encoded, &member->choice, &member->arena, &task->error);
    if (!is_encoded) member->encoded.choice = NULL;
    pthread_mutex_unlock(mutex);
    return is_encoded;
}

static void replay(FitTask *task, const FitResult *result, const char *folder) {
    History history = {.length = result->history_length};
    history_open(&history, folder, &task->reporter, &task->error);
    history_close(&history);
    task->reporter.began = clock_seconds() - result->runtime;
    report_progress(&task->reporter, result->progress);
    if (task->member->choice.prepared->first.validation.count > 0 && !held_out_exists(folder) && encode_once(task))
        held_out_make_up(&task->member->encoded, task->fold, folder, &task->error);
}

static void keep_result(const FitTask *task, FitResult result) {
    CrossValidation *member = task->member;
    pthread_mutex_t *mutex = &task->batch->encoding[member->index];
    if (task->fold > 0) result.summary = NULL;
    json_t *kept[] = {result.summary, result.warnings, result.importance};
    pthread_mutex_lock(mutex);
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        arena_keep_json(&member->arena, json_incref(kept[i]));
    pthread_mutex_unlock(mutex);
    member->results[task->fold] = result;
}

/* False if it has no result, which is no fault if it may not train. */
static bool run_task(FitTask *task, bool may_train) {
    const Batch *batch = task->batch;
    SCOPED_ARENA arena = {0};
    FitResult result;
    Path folder = fit_folder(batch->ensemble->folder, task->member->fit_numbers[task->fold]);
    json_auto_t *subject = checkpoint_subject(&task->member->choice, task->fold);
    if (record_load(&result, subject, folder.text, &arena, &task->error))
        replay(task, &result, folder.text);
    else if (!may_train)
        return false;
    else if (!error_is_set(&task->error) && folder_create(folder.text, &task->error) && encode_once(task))
        task->outcome = train_fold(&task->member->encoded, task->fold, batch->pool->environment, folder.text,
                                   &task->reporter, &result, &arena, &task->error);
    if (task->outcome != JOB_SUCCEEDED || error_is_set(&task->error)) return false;
    keep_result(task, result);
    return true;
}

static void end_task(FitTask *task, bool has_result) {
    Batch *batch = task->batch;
    FitPool *pool = batch->pool;
    const FitResult *result = &task->member->results[task->fold];
    task->state = has_result ? TASK_FINISHED : TASK_ABANDONED;
    if (error_is_set(&task->error)) task->outcome = JOB_FAILED;
    if (task->outcome != JOB_SUCCEEDED) batch->is_halted = true;
    if (has_result && fit_was_cut_short(result)) pool->interruption = result->stop_reason;
    for (; batch->front < batch->task_count; batch->front++) {
        const FitTask *front = &batch->tasks[batch->front];
        if (front->state < TASK_FINISHED || front->outcome != JOB_SUCCEEDED) break;
        tell_history(front);
        pool->finished++;
        pool->steps += front->progress.step;
    }
}

static void *work(void *context) {
    Batch *batch = context;
    pthread_mutex_lock(&batch->mutex);
    while (batch->next < batch->task_count && !batch->is_halted) {
        FitTask *task = &batch->tasks[batch->next++];
        JobObserver observer = {task, on_event, next_command};
        task->reporter = (Reporter){&observer, batch->pool->reporter.began, batch->pool->reporter.time_limit, true};
        task->state = TASK_RUNNING;
        bool may_train = !batch->pool->interruption;
        pthread_mutex_unlock(&batch->mutex);
        bool has_result = run_task(task, may_train);
        pthread_mutex_lock(&batch->mutex);
        end_task(task, has_result);
    }
    pthread_mutex_unlock(&batch->mutex);
    return NULL;
}

/* A member's folds come together, so that a job that is ended early has whole members. */
static void list_tasks(Batch *batch, int fold_count, Arena *arena) {
    for (int i = 0; i < batch->ensemble->member_count; i++) {
        CrossValidation *member = batch->ensemble->members[i];
        for (int fold = member->fold_count; fold < fold_count; fold++) {
            member->fit_numbers[fold] = ++batch->pool->numbered;
            *ARENA_PUSH(arena, batch->tasks, batch->task_count) =
                (FitTask){batch, member, fold, .untold = arena_keep_json(arena, json_array())};
        }
    }
}

/* The caller is one of the threads. One that cannot be started leaves its share to the others. */
static void work_side_by_side(Batch *batch, int64_t thread_count, Arena *arena) {
    pthread_t *threads = arena_alloc(arena, (size_t)thread_count, sizeof *threads);
    int started = 0;
    while (started + 1 < thread_count && pthread_create(&threads[started], NULL, work, batch) == 0)
        started++;
    work(batch);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

JobOutcome pool_train(FitPool *pool, const Ensemble *ensemble, int fold_count, FitKind kind, Error *error) {
    SCOPED_ARENA arena = {0};
    Batch batch = {pool, ensemble, kind, .mutex = PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < MOST_CANDIDATES; i++)
        batch.encoding[i] = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (pool->numbered == 0) report_event(&pool->reporter, "start", NULL);
    JobOutcome outcome = ensemble_embed(ensemble, pool->threads, &pool->reporter, error);
    if (outcome != JOB_SUCCEEDED) return outcome;
    list_tasks(&batch, fold_count, &arena);
    int64_t threads_per_fit = 1;
    for (int i = 0; i < ensemble->member_count; i++)
        threads_per_fit = size_max(threads_per_fit, ensemble->members[i]->choice.spec.threads.value);
    int64_t at_once = size_min(pool->threads / threads_per_fit, size_divide_up(team_thread_limit(), threads_per_fit));
    work_side_by_side(&batch, size_min(batch.task_count, at_once), &arena);
    for (const FitTask *task = batch.tasks; task < batch.tasks + batch.task_count; task++) {
        if (task->state == TASK_FINISHED && task->fold == task->member->fold_count) task->member->fold_count++;
        if (error_is_set(&task->error)) error_set(error, task->error.kind, task->error.code, "%s", task->error.detail);
        if (task->outcome > outcome) outcome = task->outcome;
    }
    return outcome;
}

void pool_report_end(const FitPool *pool, const Ensemble *ensemble) {
    const CrossValidation *first = ensemble->members[0];
    Progress progress = first->results[ensemble->fold_count - 1].progress;
    progress.fraction = 1;
    progress.step = pool->steps;
    progress.eta_seconds = 0;
    report_event(&pool->reporter, "progress", name_fit(progress_to_json(progress), first, ensemble->fold_count - 1));
}
