/* The commands that look after a data directory: backup, check, restore, recover and move-database. */
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "service/commands.h"
#include "store/maintenance.h"

#include <signal.h>
#include <sys/stat.h>

static void print_notice(const char *event, const char *path, const char *detail) {
    printf("%s %s: %s\n", event, path, detail);
}

static void on_signal(int signal_number) {
    (void)signal_number;
    maintenance_interrupt();
}

/* A signal that is ignored, as under nohup, stays so. */
static void interrupt_on_signals(void) {
    static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        struct sigaction old;
        if (sigaction(SIGNALS[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(SIGNALS[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    }
}

static size_t print_lines(const json_t *lines) {
    for (size_t i = 0; i < json_array_size(lines); i++)
        puts(json_string_value(json_array_get(lines, i)));
    return json_array_size(lines);
}

bool command_backup(const Config *config, Error *error) {
    umask(STORE_UMASK);
    interrupt_on_signals();
    json_auto_t *faults = json_array();
    Store *store = store_open_to_read(config->data_dir, error);
    bool is_made = store && maintenance_backup(store, config->operands[0], faults, error);
    store_close(store);
    if (!is_made) return false;
    if (print_lines(faults) > 0)
        return error_set(error, ERROR_INVALID, "damaged",
                         "%s is damaged, and %s has all of it that is sound: keep your earlier backups",
                         config->data_dir, config->operands[0]);
    printf("copied %s to %s\n", config->data_dir, config->operands[0]);
    return true;
}

bool command_check(const Config *config, Error *error) {
    Store *store = store_open_to_read(config->data_dir, error);
    if (!store) return false;
    json_auto_t *report = maintenance_check(store, error);
    store_close(store);
    if (print_lines(json_object_get(report, "faults")) > 0)
        error_set(error, ERROR_INVALID, "damaged", "%s is damaged", config->data_dir);
    if (print_lines(json_object_get(report, "unknown")) > 0)
        error_set(error, ERROR_CONFLICT, "unknown_files",
                  "%s has files that its database does not know: take them back in with traind recover, or delete them",
                  config->data_dir);
    print_lines(json_object_get(report, "leftovers"));
    if (error_is_set(error)) return false;
    printf("%s is sound (datasets: %lld, models: %lld, unfinished jobs: %lld)\n", config->data_dir,
           json_integer_at(report, "datasets"), json_integer_at(report, "models"), json_integer_at(report, "jobs"));
    return true;
}

bool command_restore(const Config *config, Error *error) {
    umask(STORE_UMASK);
    Store *backup = store_open_to_read(config->operands[0], error);
    if (backup && config->database_dir) store_keep_database_in(config->data_dir, config->database_dir, error);
    if (!error_is_set(error) && maintenance_restore(backup, config->data_dir, print_notice, error))
        printf("restored %s from %s\n", config->data_dir, config->operands[0]);
    store_close(backup);
    return !error_is_set(error);
}

bool command_recover(const Config *config, Error *error) {
    umask(STORE_UMASK);
    return maintenance_recover(config->data_dir, config->operands[0], print_notice, error);
}

bool command_move_database(const Config *config, Error *error) {
    umask(STORE_UMASK);
    if (!maintenance_move_database(config->data_dir, config->operands[0], print_notice, error)) return false;
    printf("the database of %s is in %s\n", config->data_dir, config->operands[0]);
    return true;
}
