#include "api/progress_bar.h"

#include "engine/base/json.h"
#include "engine/base/text.h"

#include <math.h>

enum { CELLS = 20 };

/* The epochs start again for each candidate and fold, so the line names those. */
static void format_round(char *text, size_t size, const json_t *progress) {
    const char *candidate = json_text_at(progress, "candidate");
    int fold = (int)json_integer_at(progress, "fold");
    if (json_flag_at(progress, "refit"))
        snprintf(text, size, " (refit)");
    else if (candidate && fold > 0)
        snprintf(text, size, " (%.16s, fold %d)", candidate, fold);
    else if (candidate)
        snprintf(text, size, " (%.16s)", candidate);
    else if (fold > 0)
        snprintf(text, size, " (fold %d)", fold);
}

static void format_party_down(char *text, size_t size, const json_t *progress) {
    const json_t *parties = json_object_get(progress, "parties");
    for (size_t i = json_array_size(parties); i-- > 0;)
        if (text_equals(json_text_at(json_array_get(parties, i), "state"), "down"))
            snprintf(text, size, " (waiting for %.44s)", json_text_at(json_array_get(parties, i), "url"));
}

static void format_line(char *line, size_t size, const json_t *progress, BarState state) {
    static const char *const WORDS[] = {[BAR_RUNNING] = "", [BAR_DONE] = "Done. ", [BAR_HALTED] = "Halt. "};
    double fraction = state == BAR_DONE ? 1 : fmin(fmax(json_number_at(progress, "fraction"), 0), 1);
    double loss = json_number_at(progress, "loss");
    char loss_text[24] = "", round_text[60] = "";
    if (state == BAR_RUNNING) format_round(round_text, sizeof round_text, progress);
    if (state == BAR_RUNNING) format_party_down(round_text, sizeof round_text, progress);
    if (isfinite(loss)) snprintf(loss_text, sizeof loss_text, fabs(loss) < 1e6 ? " loss %.3f" : " loss %.3e", loss);
    snprintf(line, size, "[%-*.*s] %.1f%% %sepoch %d/%d%s%s", CELLS, (int)(fraction * CELLS + 1e-9),
             "....................", 100 * fraction, WORDS[state], (int)json_integer_at(progress, "epoch"),
             (int)json_integer_at(progress, "epochs"), loss_text, round_text);
}

const char *progress_bar_update(ProgressBar *bar, const json_t *progress, BarState state) {
    char line[sizeof bar->line];
    format_line(line, sizeof line, progress, state);
    if (text_equals(line, bar->line)) return "";
    /* Spaces wipe out what is left of a longer line. */
    snprintf(bar->output, sizeof bar->output, "%s%-*s%s", *bar->line ? "\r" : "", (int)strlen(bar->line), line,
             state == BAR_RUNNING ? "" : "\n");
    memcpy(bar->line, line, sizeof line);
    return bar->output;
}
