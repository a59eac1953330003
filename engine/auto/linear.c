/* The auto model's linear candidate. With bins it is an additive model, which is hard to beat on few or noisy rows. */
#include "engine/auto/draft.h"
#include "engine/families/linear/spec.h"

/* On more rows the networks find all that it would. */
enum { MOST_ROWS = 30000 };
/* Over the rows, the L2 penalty: a Gaussian prior of deviation 0.3 on each coefficient. */
static const double PRIOR_PRECISION = 10;
/* The last digits of the optimum take most of the iterations, and change no blend. */
static const ConvergeSpec SETTLED = {CONVERGE_WEIGHT_DIFF, 0.003};

static void suggest(const Prepared *prepared, Candidates *suited, Arena *arena) {
    TableStats stats = table_stats(prepared);
    if (table_has_blend(prepared) && auto_effort(prepared) != EFFORT_QUICK && stats.rows <= MOST_ROWS &&
        stats.texts < stats.features)
        candidates_add(suited, arena, CANDIDATE_LINEAR);
}

/* A user's batches and epochs are meant for the networks. L-BFGS would only be cut short by them. */
static void write_linear(Draft *draft, Candidate candidate) {
    (void)candidate;
    Spec *own = draft->own;
    Arena *arena = draft->arena;
    draft_encode_all(draft, (EncodingStyle){.most_bins = 16, .bin_weight = 1});
    own->model = linear_spec_new(arena);
    if (own->optimizer || !spec_leaves_stopping_open(own)) return;
    int64_t losses = draft->prepared->first.training.count * target_label_count(&draft->prepared->target);
    double l2 = draft_round(draft, PRIOR_PRECISION / (double)losses);
    own->regularization = ARENA_COPY(arena, &(RegularizationSpec){.l2 = l2});
    own->schedule = NULL;
    TrainingSpec *training =
        own->training ? ARENA_COPY(arena, own->training) : SECTION_DEFAULTS(TrainingSpec, TRAINING_FIELDS, arena);
    training->batch_size = (BatchSize){0};
    if (training->epochs.value > 0) training->epochs = (OptionalInteger){0};
    training->converge = &SETTLED;
    own->training = training;
}

const AutoRules LINEAR_RULES = {CANDIDATE_LINEAR, CANDIDATE_LINEAR, suggest, write_linear};
