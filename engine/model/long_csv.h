/* A forecast as CSV with a row for each time, which is the shape of the data that it came from. */
#pragma once

#include "engine/model.h"
#include "engine/prepare/target.h"

/* Takes what answer_write_csv takes, and writes a line for each step of the horizon. */
void long_csv_write(const Target *target, json_t *answer, const PredictOptions *options, bool is_first, FILE *stream);
