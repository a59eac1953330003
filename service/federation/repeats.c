#include "service/federation/repeats.h"

#include "engine/base/json.h"

#include <string.h>

enum { MOST_STARTS = 1000, MOST_REPEATS = 10 };

static bool ends_with(const char *text, const char *ending) {
    return strlen(text) >= strlen(ending) && strcmp(text + strlen(text) - strlen(ending), ending) == 0;
}

int64_t repeats_count(const Party *party, const char *ending) {
    int64_t total = 0;
    const char *subject;
    json_t *count;
    json_object_foreach (party->replies, subject, count)
        if (ends_with(subject, ending)) total += json_integer_value(count);
    return total;
}

bool repeats_allow_start(int64_t starts, Error *error) {
    return starts < MOST_STARTS || error_set(error, ERROR_INVALID, "not_shared",
                                             "the job has started %d times, which is the limit", MOST_STARTS);
}

bool repeats_allow_pass(const Party *party, int64_t passes, Error *error) {
    return passes < MOST_REPEATS * json_integer_at(party->share, "max_epochs") ||
           error_set(error, ERROR_INVALID, "not_shared",
                     "with its repeats, the job has had %d times the passes that its share allows (max_epochs)",
                     MOST_REPEATS);
}
