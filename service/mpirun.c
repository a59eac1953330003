#include "service/mpirun.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/module.h"
#include "engine/base/text.h"
#include "service/program.h"

#include <ctype.h>

enum { MOST_SLOTS = 4096, MOST_NAME_BYTES = 255 };

static const char BLANKS[] = " \t\r\n";

/* The name becomes an item of mpirun's --host list and an argument of ssh, so it may hold no comma or colon, and may
 * not begin as an option does. */
static bool is_host_name(const char *name) {
    for (const char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && (letter == name || !strchr("._-@", *letter))) return false;
    return strlen(name) <= MOST_NAME_BYTES;
}

/* The N of "slots=N", or 0 if the word is anything else. */
static long parse_slots(const char *word) {
    char *end;
    if (!text_starts_with(word, "slots=")) return 0;
    long slots = strtol(word + strlen("slots="), &end, 10);
    return *end || slots < 1 || slots > MOST_SLOTS ? 0 : slots;
}

/* A machine that is named on several lines gets the sum of their slots, as in Open MPI's own hostfiles. */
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
    else if (!hosts && !module_find("loopback", &(Path){0}))
        offer.obstacle = "needs traind-loopback.so, which is missing from this installation: install traind again";
    const char *name;
    json_t *slots;
    json_object_foreach ((json_t *)hosts, name, slots) {
        offer.slots += json_integer_value(slots);
        offer.per_machine = size_max(offer.per_machine, json_integer_value(slots));
    }
    return offer;
}

static void add_option(json_t *words, const char *option, json_t *value) {
    json_array_append_new(words, json_string(option));
    json_array_append_new(words, value);
}

static void add_setting(json_t *words, const char *name, const char *value) {
    add_option(words, "--mca", json_string(name));
    json_array_append_new(words, json_string(value));
}

/* The value of --host. It has only the machines that the ranks fill, since mpirun starts a daemon on each one. */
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

/* Each major version of Open MPI fails on some of the other's settings. Only those before 5 have the daemon orted. */
static bool is_before_version_5(void) {
    return program_is_on_path("orted");
}

static void spread_over_hosts(json_t *words, int ranks, const json_t *hosts) {
    add_option(words, "--host", list_hosts(ranks, hosts));
    /* Open MPI would cut a name at its first dot, and so take node.east and node.west for one machine. */
    add_setting(words, is_before_version_5() ? "orte_keep_fqdn_hostnames" : "prte_keep_fqdn_hostnames", "1");
    /* A rank that ssh starts does not inherit the server's environment. */
    if (getenv("TRAIND_KERNELS")) add_option(words, "-x", json_string("TRAIND_KERNELS"));
}

/* The ranks talk through shared memory, and nothing looks for ssh or for a network. A rank copies no bytes straight out
 * of another's memory, since containers forbid that. */
static void keep_to_this_machine(json_t *words) {
    add_setting(words, "pml", "ob1");
    add_setting(words, "btl", "self,vader");
    if (is_before_version_5()) {
        add_setting(words, "plm", "isolated");
        add_setting(words, "btl_vader_single_copy_mechanism", "none");
        add_setting(words, "oob_tcp_if_include", "lo");
    } else {
        add_setting(words, "plm_rsh_agent", "/bin/false");
        add_setting(words, "smsc", "^cma");
    }
    /* NCCL would listen on the machine's network, though its GPUs talk directly. */
    add_option(words, "-x", json_string("NCCL_SOCKET_IFNAME=lo"));
    add_option(words, "-x", json_string("NCCL_IB_DISABLE=1"));
    /* Else only mpirun listens, so the ranks go without the library that preload_loopback_library adds. */
    const char *preload = getenv("LD_PRELOAD");
    add_option(words, "-x", json_sprintf("LD_PRELOAD=%s", preload ? preload : ""));
}

/* The start of a command that runs the rest with traind-loopback.so, so that it listens on loopback only. The library
 * is passed as an open file: the loader would split its path at a space, and would go on without it if it were gone. */
static json_t *preload_loopback_library(void) {
    Path library = {""};
    module_find("loopback", &library);
    return json_pack("[s, s, s, o]", "/bin/sh", "-c", "LD_PRELOAD=\"/proc/self/fd/9 $LD_PRELOAD\" exec \"$@\" 9<\"$0\"",
                     json_string_nocheck(library.text));
}

json_t *mpirun_wrapper(int ranks, const json_t *hosts) {
    json_t *words = hosts ? json_array() : preload_loopback_library();
    json_auto_t *mpirun = json_pack("[s, s, s]", program_name(), "--allow-run-as-root", "--oversubscribe");
    json_array_extend(words, mpirun);
    add_option(words, "-n", json_sprintf("%d", ranks));
    add_option(words, "--stdin", json_string("none"));
    add_option(words, "--wdir", json_string("/"));
    /* A rank has several threads, and mpirun would pin it to one core. */
    add_option(words, "--bind-to", json_string("none"));
    /* By default mpirun lets a cancelled job's ranks run for another second. */
    add_setting(words, "odls_base_sigkill_timeout", "0");
    /* A waiting rank spins unless mpirun sees that cores are short, and it sees neither CPU quotas nor other jobs. */
    add_setting(words, "mpi_yield_when_idle", "1");
    /* System V segments vanish with the ranks. The default, files in /dev/shm, stay behind if mpirun is killed. */
    add_setting(words, "shmem", "sysv");
    if (hosts)
        spread_over_hosts(words, ranks, hosts);
    else
        keep_to_this_machine(words);
    return words;
}
