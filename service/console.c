#include "service/console.h"

#include "engine/base/json.h"
#include "engine/base/text.h"

#include <unistd.h>

void console_draw(Console *console, const json_t *progress, BarState state) {
    if (isatty(STDERR_FILENO)) {
        fputs(progress_bar_update(&console->bar, progress, state), stderr);
        return;
    }
    double tenths = 10 * json_number_at(progress, "fraction");
    if (state == BAR_RUNNING) {
        if (!(tenths >= console->logged_tenths + 1 && tenths < 10)) return;
        console->logged_tenths = (int)tenths;
    }
    ProgressBar fresh = {0};
    progress_bar_update(&fresh, progress, state);
    fprintf(stderr, "%s\n", fresh.line);
}

void console_warn(const json_t *warnings, json_t *printed) {
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *detail = json_text_at(json_array_get(warnings, i), "detail");
        if (!json_lists_text(printed, detail)) fprintf(stderr, "warning: %s\n", detail);
        json_array_append_new(printed, json_string(detail));
    }
}

static void print_scores(const json_t *result, const char *rows) {
    json_t *scores = json_object_get(result, rows), *score;
    const char *metric;
    if (json_object_size(scores) == 0) return;
    fprintf(stderr, "%-10s", rows);
    const json_t *errors = text_equals(rows, "validation") ? json_object_get(result, "standard_error") : NULL;
    json_object_foreach (scores, metric, score) {
        if (!json_is_number(score)) continue;
        fprintf(stderr, "  %s %.6g", metric, json_number_value(score));
        if (json_is_number(json_object_get(errors, metric))) fprintf(stderr, " ± %.2g", json_number_at(errors, metric));
    }
    fputc('\n', stderr);
}

/* A multilabel task has no positive class. */
static void print_threshold(double threshold, const json_t *positive_class) {
    fprintf(stderr, "threshold   %.6g%s", threshold, positive_class ? " for " : "");
    if (positive_class) json_write(stderr, positive_class);
    putc('\n', stderr);
}

void console_conclude(const json_t *finished, const char *model_file) {
    const json_t *result = json_object_get(finished, "result"), *spec = json_object_get(finished, "spec");
    print_scores(result, json_is_object(json_object_get(result, "validation")) ? "validation" : "train");
    print_scores(result, "baseline");
    if (json_object_get(result, "threshold"))
        print_threshold(json_number_at(result, "threshold"), json_object_get(spec, "positive_class"));
    const json_t *refit = json_object_get(result, "refit");
    if (refit) fprintf(stderr, "refitted on all %lld rows\n", (long long)json_integer_at(refit, "rows"));
    fprintf(stderr, "wrote %s\n", model_file);
    /* Under mpirun standard output is a terminal wherever it leads, and standard error never is. */
    if (isatty(STDOUT_FILENO) && isatty(STDERR_FILENO)) return;
    json_write(stdout, result);
    putchar('\n');
}
