/* Only a parse from the start tells where a row begins, so the threads guess: they cut the text at bytes that lay
 * between two earlier rows. A piece counts only if the one before it ended just there. After a wrong guess or a row
 * that is not regular, one thread goes on from that place. */
#include "engine/data/formats/json_runs.h"

#include "engine/base/memory.h"
#include "engine/data/pipeline.h"

enum { FEWEST_BYTES = 2 << 10, BATCH_BYTES = 512 << 10, FEWEST_SHARED_BYTES = 1 << 20, LONGEST_PAUSE = 256 };
enum { MOST_THREADS = 4 };

typedef struct {
    const char *start, *stop;
    JsonBatch batch;
} Piece;

typedef struct {
    JsonRuns *runs;
    const char *end;
    const char *position; /* of the first row that is not in the frame */
    int64_t rows;
    bool goes_on;

    const char *cut; /* where the next piece starts */
    int64_t piece_bytes;
} Run;

static Import *import_of(const Run *run) {
    return run->runs->batch.json_rows->import;
}

static void append(Run *run, const JsonBatch *batch) {
    if (batch->rows == 0) return;
    run->goes_on = json_batch_append(batch) && spool_store_has_room(&import_of(run)->store, 0);
    run->position = batch->end;
    run->rows += batch->rows;
    import_advance(import_of(run), run->runs->blob, run->position);
}

static bool cut_piece(void *context, void *memory) {
    Run *run = context;
    Piece *piece = memory;
    Span boundary = run->runs->batch.last_boundary, rest = span_between(run->cut, run->end);
    if (rest.length == 0) return false;
    Span window = span_first(span_after(rest, size_min(run->piece_bytes, rest.length)), BATCH_BYTES);
    const char *found = memmem(window.bytes, (size_t)window.length, boundary.bytes, (size_t)boundary.length);
    piece->start = run->cut;
    piece->stop = found ? found + boundary.length - 1 : span_end(window);
    run->cut = found ? piece->stop : run->end;
    return true;
}

static void read_piece(void *context, void *memory) {
    const Run *run = context;
    Piece *piece = memory;
    spool_store_write_waiting(&import_of(run)->store);
    piece->batch.json_rows = run->runs->batch.json_rows;
    piece->batch.is_in_array = run->runs->batch.is_in_array;
    json_batch_read(&piece->batch, span_between(piece->start, run->end), piece->stop, DATA_MAX_ROWS);
}

static bool append_piece(void *context, void *memory) {
    Run *run = context;
    const Piece *piece = memory;
    append(run, &piece->batch);
    return run->goes_on && run->position == piece->stop;
}

static void free_piece(void *piece) {
    json_batch_free(&((Piece *)piece)->batch);
}

/* A piece is shorter than a batch was, so that its rows fit even if they are a little shorter. The spools report to an
 * Error of their own, as they may write on any thread. */
static void share(Run *run, int64_t batch_bytes) {
    static const PipelineSteps STEPS = {sizeof(Piece), MOST_THREADS, cut_piece, read_piece, append_piece, free_piece};
    Import *import = import_of(run);
    Error fault = {0};
    run->cut = run->position;
    run->piece_bytes = batch_bytes / 4 * 3;
    import->store.error = &fault;
    pipeline_run(&STEPS, run);
    import->store.error = import->error;
    if (!error_is_set(import->error)) *import->error = fault;
    run->goes_on &= !error_is_set(import->error);
}

static void take_all(Run *run) {
    JsonBatch *batch = &run->runs->batch;
    FrameBuilder *frame = batch->json_rows->frame;
    do {
        Span rest = span_between(run->position, run->end);
        json_batch_read(batch, rest, span_end(span_first(rest, BATCH_BYTES)), frame_rows_wanted(frame));
        append(run, batch);
        bool is_long = run->end - run->position >= FEWEST_SHARED_BYTES && !frame_is_sampling(frame);
        if (run->goes_on && !batch->is_cut_short && is_long) share(run, batch->end - rest.bytes);
    } while (run->goes_on && !batch->is_cut_short);
}

/* Where no row is regular, ever more of them are passed before the next try. */
bool json_runs_take(JsonRuns *runs, Span *text, int64_t *row_number) {
    if (text->length < FEWEST_BYTES || json_peek(text) != '{' || runs->rows_to_pass-- > 0) return true;
    Run run = {runs, span_end(*text), text->bytes, .goes_on = true};
    take_all(&run);
    runs->pause = run.rows > 0 ? 0 : (int)size_min(2 * runs->pause + 1, LONGEST_PAUSE);
    runs->rows_to_pass = runs->pause;
    *text = span_between(run.position, run.end);
    *row_number += run.rows;
    return run.goes_on;
}
