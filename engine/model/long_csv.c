#include "engine/model/long_csv.h"

#include "engine/model/answer.h"

/* The members that have an item for each target and step. */
static const struct {
    const char *key, *plural;
} LISTS[] = {{"value", "values"}, {"std", "stds"}, {"interval", "intervals"}};

/* The answer as it would be if this step were the whole horizon. */
static json_t *answer_of_step(const Target *one_step, int64_t horizon, json_t *answer, int64_t step) {
    json_t *time = json_array_get(json_object_get(answer, "times"), (size_t)step);
    json_t *line = json_pack("{s:O*, s:O?, s:I}", "group", json_object_get(answer, "group"), "time", time, "step",
                             (json_int_t)step + 1);
    json_object_update(line, answer);
    json_object_del(line, "after");
    json_object_del(line, "times");
    for (size_t i = 0; i < COUNT_OF(LISTS); i++) {
        const json_t *list = json_object_get(answer, LISTS[i].plural);
        json_object_del(line, LISTS[i].plural);
        for (size_t item = (size_t)step; item < json_array_size(list); item += (size_t)horizon)
            answer_add_for_target(one_step, line, LISTS[i].key, LISTS[i].plural,
                                  json_incref(json_array_get(list, item)));
    }
    return line;
}

void long_csv_write(const Target *target, json_t *answer, const PredictOptions *options, bool is_first, FILE *stream) {
    Target one_step = *target;
    one_step.width /= target->sequence.horizon;
    one_step.sequence.horizon = 1;
    for (int64_t step = 0; step < target->sequence.horizon; step++) {
        json_auto_t *line = answer_of_step(&one_step, target->sequence.horizon, answer, step);
        answer_write_csv(&one_step, line, options, is_first && step == 0, stream);
    }
}
