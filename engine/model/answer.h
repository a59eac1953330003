/* One row's prediction as a reply has it, in JSON or in CSV. The text is written straight from the numbers. */
#pragma once

#include "engine/families/family.h"
#include "engine/model.h"
#include "engine/model/intervals.h"

/* The index of the label: by the target's threshold if it has one, and else the likeliest. */
static inline int64_t answer_class(const Target *target, const double *probabilities) {
    if (!target->threshold.is_set) return likeliest_class(probabilities, target->class_count);
    return probabilities[target->positive] >= target->threshold.value ? target->positive : 1 - target->positive;
}

/* The indices of the `top` greatest of `count` numbers, from the greatest, and of equals the first. The caller frees
 * them. */
int64_t *answer_rank(const double *numbers, int64_t count, int64_t top);

/* All but the first may be NULL. */
typedef struct {
    const double *numbers;               /* probabilities, values, or a layer's output */
    const double *deviations;            /* by value; they come with intervals */
    const PredictionInterval *intervals; /* by value */
    const json_t *origin;    /* members that go first: {group, after, times} of a forecast, or {row, actual} */
    const json_t *explained; /* {explanation} or {explanations} */
    const json_t *kept;      /* by column; not empty */
    const json_t *history;
} Answer;

/* Writes the answers of one reply, on one thread. Set the first four members. */
typedef struct {
    const Target *target;
    ElementType dtype; /* probabilities and outputs get no more digits than this type has */
    const PredictOptions *options;
    const Shape *output; /* of a layer, or of a backbone's embedding; NULL for a prediction of the target */

    bool has_null; /* is set by each number that is not finite; the caller may clear it */
    Arena arena;
    struct OutcomeTexts *outcomes; /* by class or label; each is spelt when it is first needed */
} AnswerWriter;

/* The first answer of a reply gets the header above it in CSV, and each other one a comma before it in JSON. */
void answer_write(AnswerWriter *writer, const Answer *answer, bool is_first, Buffer *text);
void answer_writer_free(AnswerWriter *writer);
#define SCOPED_ANSWER_WRITER __attribute__((cleanup(answer_writer_free))) AnswerWriter

/* What answer.c shares with answer_csv.c. */

/* A class or a label in the reply's format: as a value, and as a text that names it. */
typedef struct OutcomeTexts {
    const char *value, *name;
} OutcomeTexts;

const OutcomeTexts *answer_outcome(AnswerWriter *writer, int64_t index);
/* How many probabilities an answer shows. */
int64_t answer_shown_count(const AnswerWriter *writer);
/* Appends nothing, and returns false, for a number that is not finite. */
bool answer_append_number(AnswerWriter *writer, ElementType type, double number, Buffer *text);
/* Both as JSON lists. */
void answer_append_output(AnswerWriter *writer, const double *numbers, Buffer *text);
void answer_append_labels(AnswerWriter *writer, const double *probabilities, Buffer *text);

void answer_write_csv(AnswerWriter *writer, const Answer *answer, bool is_first, Buffer *text);
