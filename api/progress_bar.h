/* The text progress bar: [........            ] 40.0% epoch 4/10 loss 0.412 */
#pragma once

#include <jansson.h>

typedef enum { BAR_RUNNING, BAR_DONE, BAR_HALTED } BarState;

/* A zeroed one has drawn nothing yet. */
typedef struct {
    char line[160]; /* as it stands on the screen */
    char output[336];
} ProgressBar;

/* What to write so that a terminal shows this progress, which may be NULL: empty if it does already, and ending with a
 * line break unless it is running. It is valid until the next call. */
const char *progress_bar_update(ProgressBar *bar, const json_t *progress, BarState state);
