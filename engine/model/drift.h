/* Drift: columns whose values at prediction are far from those of training.
 *
 * A model's record keeps a profile of each feature: its range, and how a sample of training rows fell into a few
 * cells. The cells are a number's deciles or a category's commonest levels. A text goes by its length, and a tensor by
 * its mean. A date has no profile, since it is bound to move on. */
#pragma once

#include "engine/prepare/feed.h"
#include "engine/prepare/target.h"

typedef struct {
    const struct Profile *by_encoder;
    bool is_forecast;
    Names self_scaled; /* the targets of a model that scales each series by itself, for which no size is new */
} Profiles;

/* {column: profile}, for a model's record. */
json_t *drift_make_profiles(const Features *features, const Target *target, const Dataset *dataset, RowSet rows);
/* They borrow from the records. One that makes no sense is left out. */
Profiles drift_read_profiles(const json_t *records, const Features *features, const Target *target, Arena *arena);
/* The values of a feature that its profile shows, which are its least, its greatest and its deciles. Returns how many.
 */
enum { DRIFT_MOST_SAMPLES = 11 };
int drift_samples(const Profiles *profiles, int64_t encoder, double samples[DRIFT_MOST_SAMPLES]);

/* The next two need a profile. Each gives the value that has this share of the training rows before it, where missing
 * values come last, as NaN or NULL. Between the deciles it is a guess, and so is a level beyond the commonest. */
bool drift_has_profile(const Profiles *profiles, int64_t encoder);
double drift_quantile(const Profiles *profiles, int64_t encoder, double share);
const char *drift_level_at(const Profiles *profiles, int64_t encoder, double share);
/* A tensor's mean elements, which repeat to fill it. NULL if the profile has none, as those of release 1.0.0 do not. */
const json_t *drift_tensor_means(const Profiles *profiles, int64_t encoder);

typedef enum { GROSS_NONE, GROSS_EMPTIED, GROSS_CONSTANT, GROSS_MOVED } GrossChange;

/* A change in a whole table's column that growth and slow drift do not explain. The table has `growth` times the rows
 * of the one that the model was trained on. */
GrossChange drift_find_gross(const Profiles *profiles, int encoder, const Column *column, int64_t rows, double growth);
/* One warning names all that have drifted among the columns that an open feed reads. */
void drift_report(const Profiles *profiles, const Feed *feed, int64_t rows, json_t *warnings);
