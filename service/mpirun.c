#include "service/mpirun.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/program.h"

#include <ctype.h>

enum { MOST_SLOTS = 4096, MOST_NAME_BYTES = 255 };

static const char BLANKS[] = " \t\r\n";

/* It goes to mpirun within a list, and from there to ssh. */
static bool is_host_name(const char *name) {
    for (const char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && (letter == name || !strchr("._-@", *letter))) return false;
    return strlen(name) <= MOST_NAME_BYTES;
}

/* 0 unless it is "slots=N". */
static long parse_slots(const char *word) {
    char *end;
    if (!text_starts_with(word, "slots=")) return 0;
    long slots = strtol(word + strlen("slots="), &end, 10);
    return *end || slots < 1 || slots > MOST_SLOTS ? 0 : slots;
}

/* As for mpirun, a machine that is named again gets more slots. */
static bool read_line(char *line, json_t *hosts) {
    char *rest;
    line[strcspn(line, "#")] = '\0';
    const char *name = strtok_r(line, BLANKS, &rest), *word = name ? strtok_r(NULL, BLANKS, &rest) : NULL;
    if (!name) return true;
    long slots = word ? parse_slots(word) : 1;
    if (!is_host_name(name) || slots == 0 || (word && strtok_r(NULL, BLANKS, &rest))) return false;
    json_object_set_new(hosts, name, json_integer(json_integer_at(hosts, name) + slots));
    return true;
}

json_t *mpirun_read_hosts(const char *path, Error *error) {
    FILE *file = fopen(path, "re");
    if (!file) {
        error_from_errno(error, "cannot read --hostfile %s", path);
        return NULL;
    }
    json_auto_t *hosts = json_object();
    char *line = NULL;
    size_t capacity = 0;
    for (int number = 1; !error_is_set(error) && getline(&line, &capacity, file) > 0; number++)
        if (!read_line(line, hosts))
            error_set(error, ERROR_INVALID, "usage",
                      "line %d of --hostfile must be a machine's name or IPv4 address, and then may have slots=N, "
                      "from 1 to %d",
                      number, MOST_SLOTS);
    free(line);
    fclose(file);
    if (json_object_size(hosts) == 0) error_set(error, ERROR_INVALID, "usage", "--hostfile names no machine");
    return error_is_set(error) ? NULL : json_incref(hosts);
}

/* Where MPICH is installed too, Debian's plain `mpirun` may be that one's. */
static const char *program_name(void) {
    return program_is_on_path("mpirun.openmpi") ? "mpirun.openmpi" : "mpirun";
}

RankOffer mpirun_offer(const json_t *hosts) {
    RankOffer offer = {.per_machine = hosts ? 0 : INT_MAX};
    if (!program_is_on_path(program_name()))
        offer.obstacle =
            "needs Open MPI, whose mpirun is not on the server's PATH: install openmpi-bin, and restart it";
    const char *name;
    json_t *slots;
    json_object_foreach ((json_t *)hosts, name, slots) {
        offer.slots += json_integer_value(slots);
        offer.per_machine = size_max(offer.per_machine, json_integer_value(slots));
    }
    return offer;
}

static void add_setting(json_t *words, const char *name, const char *value) {
    json_auto_t *setting = json_pack("[s, s, s]", "--mca", name, value);
    json_array_extend(words, setting);
}

/* Only as many as the ranks fill, since mpirun starts a daemon on each that it is given. */
static json_t *list_hosts(int64_t ranks, const json_t *hosts) {
    Buffer list = {.limit = (size_t)ranks * 2 * MOST_NAME_BYTES};
    const char *name;
    json_t *slots;
    json_object_foreach ((json_t *)hosts, name, slots) {
        if (ranks > 0)
            buffer_format(&list, "%s%s:%lld", list.length ? "," : "", name, (long long)json_integer_value(slots));
        ranks -= json_integer_value(slots);
    }
    json_t *word = json_string(buffer_text(&list));
    buffer_free(&list);
    return word;
}

/* Shared memory alone: no ssh, no Slurm allocation that the server runs in, no search for networks, and no reading of
 * another process, which containers bar. Each version of Open MPI fails on some of the other's settings. */
static void keep_to_this_machine(json_t *words) {
    add_setting(words, "pml", "ob1");
    add_setting(words, "btl", "self,vader");
    bool is_before_version_5 = program_is_on_path("orted");
    if (is_before_version_5) {
        add_setting(words, "plm", "isolated");
        add_setting(words, "btl_vader_single_copy_mechanism", "none");
        add_setting(words, "oob_tcp_if_include", "lo");
        return;
    }
    add_setting(words, "plm_rsh_agent", "/bin/false");
    add_setting(words, "plm", "^slurm");
    add_setting(words, "ras", "^slurm");
    add_setting(words, "smsc", "^cma");
}

json_t *mpirun_wrapper(int ranks, const json_t *hosts) {
    json_t *words =
        json_pack("[s, s, s, s, s, s, s, s, s, s, o]", program_name(), "--allow-run-as-root", "--stdin", "none",
                  "--wdir", "/", "--bind-to", "none", "--oversubscribe", "-n", json_sprintf("%d", ranks));
    /* Else a cancelled job's ranks would train on for a second. */
    add_setting(words, "odls_base_sigkill_timeout", "0");
    /* mpirun cannot see a container's share of the cores, nor the other jobs. */
    add_setting(words, "mpi_yield_when_idle", "1");
    /* Unlike files in /dev/shm, these segments end with the ranks, however mpirun ends. */
    add_setting(words, "shmem", "sysv");
    if (getenv("TRAIND_KERNELS")) {
        json_array_append_new(words, json_string("-x"));
        json_array_append_new(words, json_string("TRAIND_KERNELS"));
    }
    if (hosts) {
        json_array_append_new(words, json_string("--host"));
        json_array_append_new(words, list_hosts(ranks, hosts));
        return words;
    }
    keep_to_this_machine(words);
    return words;
}
