/* The steps of `prepare`. One that returns false has said why, and leaves nothing for the next to go on. */
#pragma once

#include "engine/prepare/prepared.h"

typedef struct {
    const PrepareRequest *request;
    Prepared *prepared;
    Spec *spec;         /* the copy in `prepared` */
    Examples *examples; /* the largest shard's */
    Examples *held;     /* validation.dataset's, or NULL */
    Arena *arena;
    Findings findings;
    NameMap remote_ids, remote_constants; /* the columns that are so, where there are shards on other machines */
} Preparer;

/* shards.c. The second is asked again once the features are chosen, as an input layer may name an ignored column. */
bool prepare_open_shards(Preparer *preparer);
bool prepare_check_shards(Preparer *preparer);
/* Does a step for each shard, whose findings then name it. */
bool prepare_each_shard(Preparer *preparer, bool (*step)(Preparer *preparer, Examples *shard, Findings findings));

/* remote.c. The first takes the [name, type] of each column that the job may read, and leaves the shard with just
 * those, in the order that all agree on. The second comes after the split. */
bool prepare_agree_on_columns(Preparer *preparer, const json_t *described);
bool prepare_pool_columns(Preparer *preparer);

/* task.c */
bool prepare_target(Preparer *preparer);
/* Reads them, and warns of the rows that are left out. `whose` is "" or, say, "validation ". */
bool prepare_labels(Preparer *preparer, Examples *examples, const char *whose, json_t *warnings, Error *error);
void prepare_scale(Preparer *preparer);

/* wild.c. Where a dataset has wild targets, it puts in its place a copy in which those cells are missing. */
bool prepare_drop_wild_targets(const Preparer *preparer, const Dataset **dataset, const char *whose, json_t *warnings,
                               Error *error);

/* classes.c. `inherited` is the target of init.from, or NULL. */
bool prepare_classes(Preparer *preparer, const Column *column, const Target *inherited);
void prepare_positive_class(Preparer *preparer, const Target *inherited);
void prepare_set_positive_class(Preparer *preparer, int64_t index);
/* A column's distinct values in all the shards, sorted; NULL if there are more than `most`. Shards on other
 * machines keep their rare ones. */
json_t *prepare_distinct_values(const Preparer *preparer, const Column *column, int64_t most);
/* Whether some shard has a value beyond those. */
bool prepare_hides_values(const Preparer *preparer, const Column *column, const json_t *values);
/* −1, with a mistake, if there is none. */
int64_t prepare_find_class(Preparer *preparer, const LabelIndex *classes, const char *text, const char *pointer);

/* Those of init.from keep their places, and new ones follow; but not where the job brings a head for its own. */
json_t *prepare_join_classes(const Preparer *preparer, const json_t *inherited, json_t *own);
/* Of two classes, the one that says yes, or else the later. */
int64_t classes_usual_positive(const json_t *classes, Arena *arena);
/* Whether the labels tell that, as yes and no or two numbers do. Else it is only the later in the alphabet. */
bool classes_tell_positive(const json_t *classes, Arena *arena);
bool class_says_no(const json_t *label, Arena *arena);

/* multilabel.c */
bool prepare_multilabel(Preparer *preparer, const Column *column, const Target *inherited);
bool column_lists_labels(const Dataset *dataset, const Column *column);
/* For a target that is taken as classes, although they look like a|b. */
void prepare_warn_of_joined_labels(const Preparer *preparer, const Column *column);

/* columns.c */
bool prepare_features(Preparer *preparer);
bool column_is_constant(const Column *column, int64_t rows);

/* ids.c */
bool column_is_id(const Column *column, int64_t rows);
/* In one of the words, which end with NULL: "order_id" and "PassengerId" end in "id", and "paid" does not. */
bool column_name_ends_in(const Column *column, const char *const *words);

/* decision.c */
void prepare_decision(Preparer *preparer);

/* weights.c */
void prepare_weights(Preparer *preparer);

/* split.c, which has the rows dealt by one of the next three. Those fill examples->parts. */
bool prepare_split(Preparer *preparer);

typedef struct {
    int folds;       /* 0 for a holdout */
    double fraction; /* of a holdout */
    bool shuffles, is_stratified;
    const Column *groups, *times; /* either may be NULL */
    bool merges_spellings;        /* of the groups */
    int64_t class_count;
    uint64_t key;
} Split;

/* As the settled spec asks, for one of its datasets. */
Split split_of_spec(const Prepared *prepared, const Dataset *dataset);
bool split_single_rows(Examples *examples, Split split, Findings findings);
bool split_groups(Examples *examples, Split split, Findings findings);
bool split_windows(Examples *examples, double fraction, Findings findings);
/* split_unseen.c: takes the rows that init.from has trained on out of the folds that those dealt, or out of a
 * validation dataset's rows. `seen` may be NULL. */
bool split_keep_unseen(Prepared *prepared, const SeenRows *seen, Examples *examples, Arena *arena, Findings findings);
/* From the parts that they gave. */
bool split_list_fold(const Prepared *prepared, const Examples *examples, int index, Fold *fold, Arena *arena,
                     Error *error);

/* forecast.c, in this order. The first checks `sequence`, or takes it from init.from. The second comes once there is a
 * task, and may choose the loss. The third settles the rest of `sequence`, and lists the origins. The last is in place
 * of prepare_scale where no member reads windows, and writes only the labels that are scored. */
bool prepare_sequence(Preparer *preparer, const Target *inherited);
void prepare_reading(Preparer *preparer, const Column *column, const Target *inherited);
bool prepare_series(Preparer *preparer, Examples *examples, json_t *warnings, Error *error);
void prepare_history_labels(Preparer *preparer);

/* split_windows.c. The first settles `validation`; the second takes those of the origins that are worth scoring. */
const ValidationSpec *prepare_forecast_validation(Preparer *preparer);
RowSet prepare_scored_origins(const Target *target, RowSet origins, Arena *arena);

static inline const Column *prepare_find_column(const Preparer *preparer, const char *name, const char *pointer) {
    return prepared_find_column(preparer->prepared, name, pointer, preparer->findings.mistakes);
}

/* The share that is held out by default. */
#define USUAL_VALIDATION_FRACTION 0.2

/* Less is held out where more rows would tell nothing new. */
static inline double usual_validation_fraction(double rows) {
    enum { ENOUGH_VALIDATION_ROWS = 50000 };
    return fmin(USUAL_VALIDATION_FRACTION, ceil(1000 * ENOUGH_VALIDATION_ROWS / rows) / 1000);
}

/* class_order.c: the classes in the order of init.from's outputs, and the one that its lone output is for, or −1. */
json_t *prepare_order_classes(const Preparer *preparer, const Column *column, json_t *classes);
int64_t prepare_loaded_positive_class(const Preparer *preparer);
