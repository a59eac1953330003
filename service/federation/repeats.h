/* Kills make a coordinator start again and repeat passes over a party's rows. A party allows plenty of both, and counts
 * them by its replies, which the share's log remembers. */
#pragma once

#include "service/federation/party.h"

/* The job's replies whose subject ends so. */
int64_t repeats_count(const Party *party, const char *ending);
/* Whether a job that has had so many may have more. */
bool repeats_allow_start(int64_t starts, Error *error);
bool repeats_allow_pass(const Party *party, int64_t passes, Error *error);
