/* A candidate's spec while the auto model writes it, and what the kinds of data share for that. */
#pragma once

#include "engine/auto/auto.h"
#include "engine/families/network/spec.h"

typedef struct {
    const Prepared *prepared;
    const Spec *spec; /* the prepared one */
    Arena *arena;
    Names features;
    EncodingMap encodings;
    LayerList layers;
    /* The candidate's own, which starts as a copy of that. Rules may give it other sections, such as a model that is no
     * network, in which case it has no layers. */
    Spec *own;
} Draft;

/* The rules for some candidates. `adapt_training` is for those that train by gradient, and may be NULL. */
typedef struct {
    Candidate first, last; /* those that a spec may list */
    void (*suggest)(const Prepared *prepared, Candidates *suited, Arena *arena);
    void (*write)(Draft *draft, Candidate candidate);
    void (*adapt_training)(const Prepared *prepared, Candidate candidate, const Features *features,
                           TrainingDefaults *defaults, Arena *arena);
} AutoRules;

extern const AutoRules PRETRAINED_RULES, TREE_RULES, LINEAR_RULES, TABLE_RULES, FORECASTER_RULES, FORECAST_RULES,
    BRANCH_RULES;

/* forecast.c: the first network that suits these series. */
Candidate auto_first_forecast(const Prepared *prepared);
Names names_without(Names names, Names unwanted, Arena *arena);

static inline void candidates_add(Candidates *candidates, Arena *arena, Candidate candidate) {
    *ARENA_PUSH(arena, candidates->items, candidates->count) = candidate;
}

/* layers.c. The first returns the new layer, with its type's defaults. */
LayerSpec *draft_add(Draft *draft, const char *type);
LayerSpec *draft_add_dense(Draft *draft, int64_t units);
/* Nothing, for an optimizer that cannot go with dropout. */
void draft_add_dropout(Draft *draft, double rate);
/* Glorot's uniform initializer, with this share of its variance. */
InitializerSpec *draft_small_kernel(Draft *draft, double variance);
LayerSpec *draft_add_output(Draft *draft);
/* To two digits, which are enough for people to read in the resolved spec. */
double draft_round(Draft *draft, double number);
/* A list of these names, which ends with NULL. */
Names draft_names(Draft *draft, const char *first, ...) __attribute__((sentinel));

/* encodings.c */

/* What a table has, as far as the rules go by it. */
typedef struct {
    int64_t rows;
    int64_t numbers;         /* that have more than two values, and dates */
    int64_t rare_categories; /* whose usual level has too few rows to learn from */
    int64_t levels;          /* of all the categories */
    int64_t texts, features;
    bool stops_early;
} TableStats;

typedef struct {
    int64_t most_bins; /* for each number */
    double bin_weight;
    bool has_normal_scores;
    bool is_for_text; /* else a text is one column among others, and gives only its commonest words */
} EncodingStyle;

TableStats table_stats(const Prepared *prepared);
/* Whether the job may train several candidates, and has the rows to weigh them by. */
bool table_has_blend(const Prepared *prepared);
/* Gives a column these settings, unless the spec gives it some. */
void draft_encode(Draft *draft, const char *column, const EncodingSpec *settings);
/* The same for every feature. */
void draft_encode_all(Draft *draft, EncodingStyle style);
