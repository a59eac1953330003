/* Which fits a job has, and in what order. */
#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/job/backbones.h"
#include "engine/job/decisions.h"
#include "engine/job/provenance.h"
#include "engine/job/refit.h"
#include "engine/job/trainer.h"

/* So many held-out rows are enough to tell which candidates add nothing. */
enum { COMPARED_ROWS = 3000 };

typedef struct {
    const Job *job;
    const Prepared *regrouped; /* split so that copies of a row stay together; NULL if there are none to speak of */
    FitPool pool;
    Ensemble ensemble; /* at first it has every candidate */
    Ensemble again;    /* its members on the regrouped split; it has no fold unless one of those is done */
    bool chooses_weights;
    json_t *losses; /* of the candidates that have been compared */
    Account account;
    Arena arena;
    Error *error;
} Run;

static const AutoSpec *auto_spec_of(const Job *job) {
    const ModelSpec *model = job->prepared.spec.model;
    return model->type == &AUTO_MODEL ? (const AutoSpec *)model : NULL;
}

/* 0 if the held-out rows are to choose it. */
static double given_weight(const Job *job, int index) {
    if (job->origin_member_count > 1) return job->origin_members[index].weight;
    const AutoSpec *model = auto_spec_of(job);
    return model && model->weights.items ? model->weights.items[index] : 0;
}

/* Weights that sum to 1 but for rounding stay as they are, so that a finished job's spec gives the same bits. */
static void normalise_weights(const Ensemble *ensemble) {
    double total = 0;
    for (int i = 0; i < ensemble->member_count; i++)
        total += ensemble->members[i]->weight;
    for (int i = 0; i < ensemble->member_count && fabs(total - 1) > 1e-9; i++)
        ensemble->members[i]->weight /= total;
}

/* Release 1.0.0 did not write down its choice for a GPU, which was float32. */
static void keep_stored_precision(Spec *spec) {
    if (spec->device == DEVICE_CUDA && !spec->tf32.is_set) spec->tf32 = some_flag(false);
}

static bool open_candidates(Run *run) {
    const Job *job = run->job;
    run->chooses_weights = job->candidates.count > 1 && given_weight(job, 0) == 0;
    for (int i = 0; i < job->candidates.count; i++) {
        CrossValidation *member = ensemble_add(&run->ensemble, &run->arena);
        if (!job_choose(job, i, &member->choice, &member->arena, NULL)) return false;
        if (job->candidates.count > 1 && !run->chooses_weights) member->weight = given_weight(job, i);
    }
    return run->ensemble.member_count > 0;
}

/* A job that was ended early has the folds that its first member finished, or else that one's first as far as it got;
 * a fit that was cut short would only spoil the mean of finished ones. The members that have those folds stay. */
static void keep_furthest(Ensemble *ensemble) {
    Ensemble first = {.members = {ensemble->members[0]}, 1};
    ensemble->fold_count = (int)size_max(1, ensemble_count_whole_folds(&first));
    int count = 0;
    for (int i = 0; i < ensemble->member_count; i++) {
        CrossValidation *member = ensemble->members[i];
        if (member->fold_count < ensemble->fold_count) continue;
        member->fold_count = ensemble->fold_count;
        ensemble->members[count++] = member;
    }
    ensemble->member_count = count;
    normalise_weights(ensemble);
}

static JobOutcome train_folds(Run *run, int fold_count) {
    JobOutcome outcome = pool_train(&run->pool, &run->ensemble, fold_count, FITS_ORDINARY, run->error);
    if (outcome == JOB_SUCCEEDED) keep_furthest(&run->ensemble);
    return outcome;
}

/* A fold whose rows all weigh 0 has no metrics, which its baseline shows. */
static double held_out_loss(const CrossValidation *candidate) {
    double sum = 0, rows = 0;
    for (const FitResult *result = candidate->results; result < candidate->results + candidate->fold_count; result++) {
        if (isnan(metrics_get(&result->baseline, METRIC_LOSS))) continue;
        double own = (double)prepared_count_held(candidate->choice.prepared, (int)(result - candidate->results));
        sum += own * metrics_get(&result->validation, METRIC_LOSS);
        rows += own;
    }
    return sum / rows;
}

static void note_losses(Run *run) {
    for (int i = 0; i < run->ensemble.member_count; i++) {
        const CrossValidation *tried = run->ensemble.members[i];
        json_array_append_new(run->losses, json_pack("{s:s, s:o}", "name", tried->choice.candidate, "loss",
                                                     json_from_double(held_out_loss(tried))));
    }
}

/* Only the candidates that have weight on the first folds go on to the rest. */
static bool drop_useless(Run *run) {
    SCOPED_ARENA arena = {0};
    Ensemble tried = run->ensemble;
    Selection selection;
    if (!selection_open(&selection, &tried, true, &arena, run->error)) return false;
    ensemble_set_weights(&run->ensemble, selection.blend.weights);
    for (int i = 0; i < tried.member_count; i++)
        if (tried.members[i]->weight == 0) arena_free(&tried.members[i]->arena);
    return true;
}

/* The fits so far, those that the members still lack, and those that follow. */
static void plan_fits(Run *run) {
    const Prepared *prepared = &run->job->prepared;
    int folds = (int)size_max(1, prepared->fold_count);
    int each = folds - run->ensemble.fold_count + (run->regrouped ? folds : 0) + spec_refits(&prepared->spec);
    run->pool.planned = run->pool.numbered + run->ensemble.member_count * each;
}

static JobOutcome train_candidates(Run *run) {
    const Prepared *prepared = &run->job->prepared;
    int folds = (int)size_max(1, prepared->fold_count);
    plan_fits(run);
    if (!run->chooses_weights) return train_folds(run, folds);
    int compared = (int)size_min(folds, size_divide_up(COMPARED_ROWS, prepared->first.validation.count));
    JobOutcome outcome = train_folds(run, compared);
    if (outcome == JOB_SUCCEEDED) note_losses(run);
    if (outcome != JOB_SUCCEEDED || run->ensemble.fold_count == folds || run->pool.interruption) return outcome;
    if (!drop_useless(run)) return JOB_FAILED;
    plan_fits(run);
    return train_folds(run, folds);
}

/* Given weights were not meant for fits that were cut short. A blend that goes on from another keeps its temperature.
 */
static bool choose_blend(Run *run, Selection *selection) {
    Ensemble *ensemble = &run->ensemble;
    bool chooses_weights = run->chooses_weights || ensemble_count_whole_folds(ensemble) < ensemble->fold_count;
    if (!selection_open(selection, ensemble, chooses_weights, &run->arena, run->error)) return false;
    ensemble_set_weights(ensemble, selection->blend.weights);
    ensemble->temperature =
        run->job->origin_member_count > 1 ? run->job->origin_model->temperature : selection->blend.temperature;
    plan_fits(run);
    return true;
}

/* The members once more, only to be scored. Keeping copies together would cost the model itself rows to learn from. */
static JobOutcome train_regrouped(Run *run, Ensemble *again) {
    const Ensemble *ensemble = &run->ensemble;
    *again = (Ensemble){ensemble->folder, .temperature = ensemble->temperature};
    for (int i = 0; i < ensemble->member_count; i++) {
        const CrossValidation *own = ensemble->members[i];
        CrossValidation *member = ensemble_add(again, &run->arena);
        member->weight = own->weight;
        member->choice = own->choice;
        member->choice.prepared = run->regrouped;
        member->encoded = own->encoded;
        if (own->encoded.choice) member->encoded.choice = &member->choice;
    }
    JobOutcome outcome = pool_train(&run->pool, again, ensemble->fold_count, FITS_ONLY_SCORED, run->error);
    again->fold_count = ensemble_count_whole_folds(again);
    return outcome;
}

static JobOutcome run_several(Run *run) {
    Selection selection;
    JobOutcome outcome = train_candidates(run);
    if (outcome == JOB_SUCCEEDED && !choose_blend(run, &selection)) outcome = JOB_FAILED;
    if (outcome == JOB_SUCCEEDED && run->regrouped) outcome = train_regrouped(run, &run->again);
    Fits fits = {&run->ensemble, &selection, run->again.fold_count ? &run->again : NULL, run->regrouped != NULL,
                 run->pool.interruption};
    if (outcome == JOB_SUCCEEDED && !fits_join(&fits, &run->account, run->error)) outcome = JOB_FAILED;
    if (outcome == JOB_SUCCEEDED && spec_refits(&run->job->prepared.spec))
        outcome = refit_run(&run->pool, run->job, &run->ensemble, &run->account, run->error);
    if (outcome == JOB_SUCCEEDED) pool_report_end(&run->pool, &run->ensemble);
    return outcome;
}

/* Its folder is the job's own. */
static JobOutcome run_one(Run *run) {
    const JobEnvironment *environment = run->job->environment;
    CrossValidation *only = run->ensemble.members[0];
    JobOutcome outcome = ensemble_embed(&run->ensemble, run->pool.threads, &run->pool.reporter, run->error);
    if (outcome != JOB_SUCCEEDED) return outcome;
    choice_encode(&only->encoded, &only->choice, &only->arena, run->error);
    if (!ranks_agree(environment->ranks, run->error)) return JOB_FAILED;
    outcome = train_fold(&only->encoded, 0, environment, run->ensemble.folder, &run->pool.reporter, only->results,
                         &only->arena, run->error);
    run->ensemble.fold_count = only->fold_count = 1;
    if (outcome == JOB_SUCCEEDED)
        run->account = (Account){job_result_to_json(only->results), json_incref(only->results->summary),
                                 json_incref(only->results->warnings)};
    return outcome;
}

static void describe_members(const Run *run) {
    const Ensemble *ensemble = &run->ensemble;
    const char *heaviest = ensemble_choice(ensemble)->candidate;
    json_t *members = json_array();
    for (int i = 0; i < ensemble->member_count; i++) {
        const Choice *choice = &ensemble->members[i]->choice;
        json_array_append_new(members,
                              json_pack("{s:s?, s:s, s:f}", "candidate", choice->candidate, "type",
                                        choice->design.family->variant.name, "weight", ensemble->members[i]->weight));
    }
    json_object_update_new(run->account.result,
                           json_pack("{s:o, s:s*, s:O*}", "members", members, "candidate", heaviest, "candidates",
                                     json_array_size(run->losses) ? run->losses : NULL));
}

/* A lone member is written out. A blend lists its candidates with their weights, and so is not compared again. */
static json_t *finished_spec(Run *run) {
    const Ensemble *ensemble = &run->ensemble;
    const Job *job = run->job;
    Spec spec = ensemble->member_count > 1 || job->origin_member_count > 1 ? job->prepared.spec
                                                                           : ensemble_choice(ensemble)->spec;
    spec.threads = job->prepared.spec.threads;
    if (ensemble->member_count > 1 && !job->inherited) {
        AutoSpec model = {*spec.model, auto_effort(&job->prepared)};
        model.pretrained = backbones_of_members(job, ensemble);
        for (int i = 0; i < ensemble->member_count; i++) {
            const CrossValidation *member = ensemble->members[i];
            *ARENA_PUSH(&run->arena, model.candidates.items, model.candidates.count) =
                job->candidates.items[member->index];
            *ARENA_PUSH(&run->arena, model.weights.items, model.weights.count) = member->weight;
        }
        spec.model = ARENA_COPY(&run->arena, &model);
    }
    return field_encode(&JOB_FIELD, &spec);
}

static bool conclude(Run *run, json_t *finished) {
    const Account *account = &run->account;
    describe_members(run);
    if (run->job->prepared.is_unscored) result_withhold_scores(account->result);
    TensorFile review;
    if (!decisions_conclude(run->again.fold_count ? &run->again : &run->ensemble, account, &review, &run->arena,
                            run->error) ||
        !provenance_save(&run->ensemble, account->result, &review, run->error))
        return false;
    report_event(&run->pool.reporter, "summary", json_incref(account->summary));
    report_event(&run->pool.reporter, "warnings", json_incref(account->warnings));
    json_object_update_new(finished, json_pack("{s:O, s:o}", "result", account->result, "spec", finished_spec(run)));
    return true;
}

static bool suits_environment(const Job *job, Error *error) {
    int wanted = spec_ranks(&job->prepared.spec), started = ranks_count(job->environment->ranks);
    if (job->prepared.is_sharded && !job->environment->coordinator)
        return error_set(error, ERROR_INTERNAL, "no_coordinator", "a federated job needs a coordinator");
    return wanted == started || error_set(error, ERROR_INVALID, "ranks_differ",
                                          "the job has %d rank(s), but was started as %d process(es)", wanted, started);
}

static JobOutcome run_fits(Run *run, const JobObserver *observer) {
    const Job *job = run->job;
    const Spec *spec = &job->prepared.spec;
    OptionalNumber limit = spec->max_runtime_seconds;
    run->pool = (FitPool){
        job->environment, {observer, clock_seconds(), limit.is_set ? limit.value : NAN}, (int)spec->threads.value};
    bool has_several = job->prepared.fold_count > 0 || job->candidates.count > 1 || run->regrouped || spec_refits(spec);
    return has_several ? run_several(run) : run_one(run);
}

JobOutcome job_run(const json_t *spec, const JobEnvironment *environment, const char *folder,
                   const JobObserver *observer, json_t *finished, Error *error) {
    json_auto_t *mistakes = json_array(), *losses = json_array();
    Job job;
    Run run = {&job, .ensemble = {folder, .temperature = 1}, .losses = losses, .error = error};
    bool is_open =
        job_prepare(&job, spec, environment, path_format("%s/" JOB_PREPARED_FILE, folder).text, mistakes, error) &&
        suits_environment(&job, error);
    keep_stored_precision(&job.prepared.spec);
    is_open = is_open && open_candidates(&run);
    if (is_open) run.regrouped = prepared_keep_copies_together(&job.prepared, &job.arena, error);
    JobOutcome outcome = ranks_agree(environment->ranks, error) && is_open ? run_fits(&run, observer) : JOB_FAILED;
    if (outcome == JOB_SUCCEEDED && ranks_lead(environment->ranks) && !conclude(&run, finished)) outcome = JOB_FAILED;
    json_decref(run.account.result);
    json_decref(run.account.summary);
    json_decref(run.account.warnings);
    arena_free(&run.arena);
    arena_free(&job.arena);
    return outcome;
}
