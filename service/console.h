/* What `traind train` and `traind predict` tell a person, on standard error. */
#pragma once

#include "api/progress_bar.h"

/* A zeroed one has drawn nothing yet. */
typedef struct {
    ProgressBar bar;
    int logged_tenths;
} Console;

/* A terminal gets one line that is redrawn, and a pipe or a log a line for each tenth of the job. */
void console_draw(Console *console, const json_t *progress, BarState state);
/* `printed`, which may be NULL, keeps each from being said twice. */
void console_warn(const json_t *warnings, json_t *printed);
/* The scores and the model's file, from a job's {result, spec}. Standard output gets the whole result as JSON, except
 * on a terminal. */
void console_conclude(const json_t *finished, const char *model_file);
