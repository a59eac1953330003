#include "engine/comm/ranks.h"

#include "engine/base/memory.h"
#include "engine/base/module.h"
#include "engine/comm/transport.h"

#include <dlfcn.h>
#include <string.h>

enum { SLOT_BYTES = 16 << 10, MOST_MESSAGE_BYTES = 1 << 30 };

struct Ranks {
    const Transport *transport;
    int own, count;
    int *lengths, *starts; /* by rank */
    char *slots;           /* SLOT_BYTES for each rank */
    int tags;              /* handed out so far */
};

bool ranks_are_built(void) {
    return module_find("mpi", &(Path){0});
}

const char *ranks_obstacle(RankOffer offer) {
    if (ranks_are_built()) return offer.obstacle;
    return "needs Open MPI, and this traind has no traind-mpi.so: install openmpi-bin and libopenmpi-dev, and build it "
           "again";
}

Ranks *ranks_join(Error *error) {
    /* Open MPI's own plug-ins look for its symbols among the global ones. */
    const Transport *transport = module_load("mpi", TRANSPORT_SYMBOL, RTLD_NOW | RTLD_GLOBAL, error);
    if (transport && transport->version != TRANSPORT_VERSION)
        error_set(error, ERROR_INVALID, "module_failed", "traind-mpi.so is of another version of traind");
    return transport && !error_is_set(error) ? ranks_join_over(transport) : NULL;
}

Ranks *ranks_join_over(const Transport *transport) {
    Ranks *ranks = memory_alloc(1, sizeof *ranks);
    ranks->transport = transport;
    transport->join(&ranks->own, &ranks->count);
    ranks->lengths = memory_alloc((size_t)ranks->count, sizeof *ranks->lengths);
    ranks->starts = memory_alloc((size_t)ranks->count, sizeof *ranks->starts);
    ranks->slots = memory_alloc((size_t)ranks->count, SLOT_BYTES);
    return ranks;
}

void ranks_leave(Ranks *ranks) {
    if (!ranks) return;
    ranks->transport->leave();
    free(ranks->lengths);
    free(ranks->starts);
    free(ranks->slots);
    free(ranks);
}

int ranks_count(const Ranks *ranks) {
    return ranks ? ranks->count : 1;
}

int ranks_own(const Ranks *ranks) {
    return ranks ? ranks->own : 0;
}

void ranks_broadcast(Ranks *ranks, void *bytes, int64_t length) {
    for (int64_t done = 0; ranks && done < length; done += MOST_MESSAGE_BYTES)
        ranks->transport->broadcast((char *)bytes + done, (int)size_min(length - done, MOST_MESSAGE_BYTES), 0);
}

static int64_t share_start(const Ranks *ranks, int64_t count, int rank) {
    return count * rank / ranks->count;
}

void ranks_all_gather(Ranks *ranks, void *rows, int64_t count, int64_t row_bytes) {
    if (!ranks) return;
    for (int rank = 0; rank < ranks->count; rank++) {
        ranks->starts[rank] = (int)(share_start(ranks, count, rank) * row_bytes);
        ranks->lengths[rank] = (int)(share_start(ranks, count, rank + 1) * row_bytes) - ranks->starts[rank];
    }
    ranks->transport->gather(rows, ranks->lengths, ranks->starts);
}

/* Returns the bytes of all the ranks, one after another. */
static const void *all_gather_copies(Ranks *ranks, const void *bytes, int64_t length) {
    memcpy(ranks->slots + ranks->own * length, bytes, (size_t)length);
    ranks_all_gather(ranks, ranks->slots, ranks->count, length);
    return ranks->slots;
}

bool ranks_agree(Ranks *ranks, Error *error) {
    bool has_failed = error_is_set(error);
    if (!ranks) return !has_failed;
    const bool *failures = all_gather_copies(ranks, &has_failed, sizeof has_failed);
    const bool *first = memchr(failures, true, (size_t)ranks->count);
    if (!first) return true;
    int rank = (int)(first - failures);
    Error theirs = *error;
    ranks->transport->broadcast(&theirs, sizeof theirs, rank);
    *error = (Error){0};
    if (rank == 0) return error_set(error, theirs.kind, theirs.code, "%s", theirs.detail);
    return error_set(error, theirs.kind, theirs.code, "rank %d: %s", rank, theirs.detail);
}

void ranks_sum(Ranks *ranks, double *numbers, int64_t count) {
    for (int64_t part; ranks && count > 0; numbers += part, count -= part) {
        part = size_min(count, SLOT_BYTES / sizeof *numbers);
        const double *terms = all_gather_copies(ranks, numbers, part * (int64_t)sizeof *numbers);
        memset(numbers, 0, (size_t)part * sizeof *numbers);
        for (int rank = 0; rank < ranks->count; rank++)
            elements_add(ELEMENT_FLOAT64, numbers, terms + rank * part, part);
    }
}

void ranks_any(Ranks *ranks, bool *flags, int64_t count) {
    for (int64_t part; ranks && count > 0; flags += part, count -= part) {
        part = size_min(count, SLOT_BYTES);
        const bool *all = all_gather_copies(ranks, flags, part);
        for (int rank = 0; rank < ranks->count; rank++)
            for (int64_t i = 0; i < part; i++)
                flags[i] |= all[rank * part + i];
    }
}

typedef enum { DONE, REDUCE_SCATTER, ALL_GATHER } Phase;

struct AllReduce {
    Ranks *ranks;
    ElementType type;
    char *elements;
    int64_t count;
    int tag;
    Phase phase;
    char *terms;       /* each rank's, for this rank's piece */
    Request *requests; /* to and from each of the others */
};

typedef struct {
    char *bytes;
    int length;
} Piece;

static Piece piece_of(const AllReduce *sum, int rank) {
    int64_t first = share_start(sum->ranks, sum->count, rank), end = share_start(sum->ranks, sum->count, rank + 1);
    return (Piece){sum->elements + first * element_bytes(sum->type), (int)((end - first) * element_bytes(sum->type))};
}

static Piece term_of(const AllReduce *sum, int rank) {
    Piece own = piece_of(sum, sum->ranks->own);
    return rank == sum->ranks->own ? own : (Piece){sum->terms + (int64_t)rank * own.length, own.length};
}

AllReduce *all_reduce_create(Ranks *ranks, Arena *arena, ElementType type, void *elements, int64_t count,
                             Error *error) {
    char *terms = arena_try_alloc(arena, count + ranks->count, (size_t)element_bytes(type), error);
    Request *requests = arena_alloc(arena, 2 * (size_t)ranks->count, sizeof *requests);
    AllReduce sum = {ranks, type, elements, count, ranks->tags++, DONE, terms, requests};
    return terms ? ARENA_COPY(arena, &sum) : NULL;
}

/* Each rank starts with its neighbour, so that they do not all send to one at once. */
static void enter_phase(AllReduce *sum, Phase phase) {
    const Ranks *ranks = sum->ranks;
    Request *request = sum->requests;
    sum->phase = phase;
    for (int distance = 1; distance < ranks->count; distance++) {
        int to = (ranks->own + distance) % ranks->count, from = (ranks->own + ranks->count - distance) % ranks->count;
        Piece coming = phase == REDUCE_SCATTER ? term_of(sum, from) : piece_of(sum, from);
        Piece going = piece_of(sum, phase == REDUCE_SCATTER ? to : ranks->own);
        *request++ = ranks->transport->receive(coming.bytes, coming.length, from, sum->tag);
        *request++ = ranks->transport->send(going.bytes, going.length, to, sum->tag);
    }
}

void all_reduce_begin(AllReduce *sum) {
    enter_phase(sum, REDUCE_SCATTER);
}

/* The ranks before this one are summed apart, and adding that to its own term is the same as the other way round. */
static void add_terms(const AllReduce *sum) {
    const Ranks *ranks = sum->ranks;
    Piece own = piece_of(sum, ranks->own);
    int64_t count = own.length / element_bytes(sum->type);
    for (int rank = 1; rank < ranks->own; rank++)
        elements_add(sum->type, term_of(sum, 0).bytes, term_of(sum, rank).bytes, count);
    if (ranks->own > 0) elements_add(sum->type, own.bytes, term_of(sum, 0).bytes, count);
    for (int rank = ranks->own + 1; rank < ranks->count; rank++)
        elements_add(sum->type, own.bytes, term_of(sum, rank).bytes, count);
}

bool all_reduce_advance(AllReduce *sum) {
    if (sum->phase == DONE) return true;
    if (!sum->ranks->transport->test_all(sum->requests, 2 * (sum->ranks->count - 1))) return false;
    if (sum->phase == REDUCE_SCATTER) {
        add_terms(sum);
        enter_phase(sum, ALL_GATHER);
    } else {
        sum->phase = DONE;
    }
    return sum->phase == DONE;
}
