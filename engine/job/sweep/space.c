#include "engine/job/sweep/space.h"

#include "engine/base/random.h"
#include "engine/job/resolved.h"
#include "engine/job/sweep/places.h"
#include "engine/sweep.h"

enum { SIGNIFICANT_DIGITS = 6 };

const Field RANGE_FIELD[] = {
    {SECTION_ITEM(Range),
     .fields = TABLE(
         {LIST(Range, values), NULL, "Any of these.", BETWEEN(1, SWEEP_MOST_TRIALS), .fields = TABLE({ITEM(json_t *)})},
         {LIST(Range, uniform), NULL, "Between two numbers, evenly.", BETWEEN(2, 2),
          .fields = TABLE({ITEM(double), BETWEEN(-1e15, 1e15)})},
         {LIST(Range, log_uniform), NULL, "Between two numbers, evenly by their logarithms.", BETWEEN(2, 2),
          .fields = TABLE({ITEM(double), BETWEEN(0, 1e15), .above_minimum = true})})},
    {0}};

Pointer space_blame(const char *parameter) {
    return pointer_to_member("/parameters", parameter);
}

typedef struct {
    double low, high;
    bool is_logarithmic;
} Interval;

static Interval interval_of(const Range *range) {
    const double *ends = range->log_uniform.items ? range->log_uniform.items : range->uniform.items;
    return (Interval){ends[0], ends[1], range->log_uniform.items != NULL};
}

void space_check(Space space, json_t *mistakes) {
    if (space.keys.count == 0 && !mistakes_under(mistakes, "/parameters"))
        mistake_add(mistakes, "/parameters", "needs a parameter, such as \"/optimizer/learning_rate\"");
    if (space.keys.count > SWEEP_MOST_PARAMETERS)
        mistake_add(mistakes, "/parameters", "must have at most %d parameters", SWEEP_MOST_PARAMETERS);
    for (int64_t i = 0; i < space.keys.count; i++) {
        const char *parameter = key_at(space.keys, i);
        const Range *range = space.items[i];
        Pointer blamed = space_blame(parameter);
        if (mistakes_under(mistakes, blamed.text)) continue;
        if ((range->values.items != NULL) + (range->uniform.items != NULL) + (range->log_uniform.items != NULL) != 1)
            mistake_add(mistakes, blamed.text, "takes one of values, uniform and log_uniform");
        else if (!range->values.items && interval_of(range).low >= interval_of(range).high)
            mistake_add(mistakes, blamed.text, "its first number must be less than its second");
        else if (text_is_under(parameter, "/webhook") || text_is_under(parameter, "/publish"))
            mistake_add(mistakes, blamed.text, "does not change the model, so there is nothing to search");
    }
}

double space_grid_size(Space space) {
    double size = 1;
    for (int64_t i = 0; i < space.keys.count; i++)
        size *= space.items[i]->values.items ? (double)space.items[i]->values.count : INFINITY;
    return size;
}

json_t *space_grid_point(Space space, int64_t index) {
    int64_t stride = (int64_t)space_grid_size(space);
    json_t *point = json_object();
    for (int64_t i = 0; i < space.keys.count; i++) {
        JsonList values = space.items[i]->values;
        stride /= values.count;
        json_object_set(point, key_at(space.keys, i), values.items[index / stride % values.count]);
    }
    return point;
}

/* A spec that is decoded and encoded again has an integer in place of a whole number where the field is one, and else a
 * real. */
static bool takes_whole_numbers(const json_t *job, const json_t *point, const char *parameter, Interval interval) {
    json_auto_t *probe = json_copy((json_t *)point), *ignored = json_array();
    json_object_set_new(probe, parameter, json_real(fmin(fmax(ceil(interval.low), 1), floor(interval.high))));
    json_auto_t *spec = space_apply(job, probe, ignored);
    SCOPED_ARENA arena = {0};
    json_auto_t *decoded = spec ? field_encode(&JOB_FIELD, field_decode(&JOB_FIELD, spec, "", &arena, ignored)) : NULL;
    return ceil(interval.low) <= interval.high && json_is_integer(place_get(decoded, parameter));
}

static double between(Interval interval, double share) {
    if (interval.is_logarithmic) return exp(log(interval.low) + share * (log(interval.high) - log(interval.low)));
    return interval.low + share * (interval.high - interval.low);
}

static json_t *draw_whole_number(Interval interval, double share) {
    Interval whole = {ceil(interval.low), floor(interval.high) + 1, interval.is_logarithmic};
    return json_integer((json_int_t)fmin(fmax(floor(between(whole, share)), whole.low), whole.high - 1));
}

/* People read these, and copy them. */
static json_t *draw_number(Interval interval, double share) {
    char text[32];
    snprintf(text, sizeof text, "%.*g", SIGNIFICANT_DIGITS, between(interval, share));
    double rounded = strtod(text, NULL);
    return json_real(rounded > interval.low && rounded < interval.high ? rounded : between(interval, share));
}

static json_t *draw(const Range *range, double share) {
    if (range->values.items) return json_incref(range->values.items[(int64_t)(share * (double)range->values.count)]);
    return draw_number(interval_of(range), share);
}

/* Which field a pointer means may depend on another parameter, so the whole numbers come second. */
json_t *space_random_point(Space space, const json_t *job, uint64_t seed, int64_t index) {
    uint64_t key = random_key(seed, RANDOM_SAMPLE, (uint64_t)index);
    json_t *point = json_object();
    for (int64_t i = 0; i < space.keys.count; i++)
        json_object_set_new(point, key_at(space.keys, i), draw(space.items[i], random_uniform(key, (uint64_t)i)));
    for (int64_t i = 0; i < space.keys.count; i++) {
        const char *parameter = key_at(space.keys, i);
        const Range *range = space.items[i];
        if (!range->values.items && takes_whole_numbers(job, point, parameter, interval_of(range)))
            json_object_set_new(point, parameter,
                                draw_whole_number(interval_of(range), random_uniform(key, (uint64_t)i)));
    }
    return point;
}

static int by_length(const void *one, const void *other) {
    return (int)strlen(*(const char *const *)one) - (int)strlen(*(const char *const *)other);
}

/* The shorter pointers go first, so that "/optimizer" leaves "/optimizer/learning_rate" standing. */
json_t *space_apply(const json_t *job, const json_t *point, json_t *mistakes) {
    const char *pointers[SWEEP_MOST_PARAMETERS], *parameter;
    size_t count = 0;
    json_t *value;
    json_object_foreach ((json_t *)point, parameter, value)
        pointers[count++] = parameter;
    qsort(pointers, count, sizeof *pointers, by_length);
    json_auto_t *spec = json_deep_copy(job);
    bool is_whole = true;
    for (size_t i = 0; i < count; i++)
        is_whole &=
            place_set(spec, pointers[i], json_object_get(point, pointers[i]), space_blame(pointers[i]).text, mistakes);
    return is_whole ? json_incref(spec) : NULL;
}
