/* Every message of the vertical mode, both ways: a coordinator and a party train and predict in this process, and the
 * input spoils one message or reply on its way. Either side may refuse it, and neither may crash.
 *
 * Its first byte says which one, and its second how. Stand-ins take the place of the links, and of the cryptography,
 * which is slow and has a target of its own. */
/* Needs: service/federation/vertical/[a-z]*.c service/federation/message.c service/federation/repeats.c */
#include "tests/fuzz/fuzz.h"

#include "engine/crypto/inner_products.h"
#include "engine/engine.h"
#include "service/federation/vertical/party.h"
#include "service/federation/vertical/predict.h"
#include "service/federation/vertical/vertical.h"
#include "store/store.h"

#include <unistd.h>

enum { ROWS = 24, TRANSFERS = 22, HEAD_BYTES = 4 };

static char folder[] = "/dev/shm/traind-fuzz-XXXXXX"; /* each run writes a model */
static Span change;
static int transfers;
static json_t *share, *kept_record;
static Party process;
static Message *awaited;
static Arena *reply_arena;

int fsync(int fd) {
    return 0;
}

Id id_create(const char *prefix) {
    return (Id){"session"};
}

PsiSecret psi_secret_generate(void) {
    return (PsiSecret){0};
}

void psi_tag(const PsiSecret *secret, const char *const *keys, int64_t count, PsiTag *tags, Team *team) {
    for (int64_t i = 0; i < count; i++)
        strncpy((char *)tags[i].bytes, keys[i], sizeof *tags);
}

void psi_blind(const PsiSecret *secret, const char *const *keys, int64_t count, PsiPoint *blinded, Team *team) {
    for (int64_t i = 0; i < count; i++)
        strncpy((char *)blinded[i].bytes, keys[i], sizeof *blinded);
}

bool psi_evaluate(const PsiSecret *secret, const PsiPoint *blinded, int64_t count, PsiPoint *evaluated, Team *team,
                  Error *error) {
    return memcpy(evaluated, blinded, (size_t)count * sizeof *blinded);
}

bool psi_unblind(const PsiSecret *secret, const PsiPoint *evaluated, int64_t count, PsiTag *tags, Team *team,
                 Error *error) {
    for (int64_t i = 0; i < count; i++)
        memcpy(&tags[i], &evaluated[i], sizeof *tags);
    return true;
}

int psi_compare_tags(const void *left, const void *right) {
    return memcmp(left, right, sizeof(PsiTag));
}

PaillierSecret paillier_generate(void) {
    return (PaillierSecret){0};
}

PaillierKey *paillier_open_secret(const PaillierSecret *key, Arena *arena, Error *error) {
    return arena_alloc(arena, 1, 1);
}

PaillierKey *paillier_open_public(const PaillierPublic *key, Arena *arena, Error *error) {
    return arena_alloc(arena, 1, 1);
}

PaillierPublic paillier_public(const PaillierKey *key) {
    return (PaillierPublic){0};
}

int64_t inner_ciphertext_count(int64_t rows) {
    return size_divide_up(rows, INNER_ROWS_PER_CIPHERTEXT);
}

static int64_t *element_at(const Ciphertext *ciphertexts, int64_t row) {
    return (int64_t *)&ciphertexts[row / INNER_ROWS_PER_CIPHERTEXT] + row % INNER_ROWS_PER_CIPHERTEXT;
}

void inner_encrypt(const PaillierKey *key, const int64_t *vector, int64_t rows, Ciphertext *ciphertexts, Team *team) {
    for (int64_t row = 0; row < rows; row++)
        if (llabs(*element_at(ciphertexts, row) = vector[row]) >= INT64_C(1) << INNER_VECTOR_BITS) abort();
}

bool inner_multiply(const PaillierKey *key, const Ciphertext *vector, InnerColumns columns, Ciphertext *products,
                    InnerWord *masks, Team *team, Error *error) {
    for (int64_t column = 0; column < columns.count; column++) {
        uint64_t sum = 0;
        for (int64_t at = columns.starts[column]; at < columns.starts[column + 1]; at++) {
            if (abs(columns.entries[at].value) >= 1 << INNER_COLUMN_BITS) abort();
            sum += (uint64_t)*element_at(vector, columns.entries[at].row) * (uint64_t)columns.entries[at].value;
        }
        memcpy(&products[column], &sum, sizeof sum);
    }
    return true;
}

bool inner_decrypt(const PaillierKey *key, const Ciphertext *products, int64_t count, InnerWord *masked, Team *team,
                   Error *error) {
    for (int64_t i = 0; i < count; i++)
        memcpy(&masked[i], &products[i], sizeof *masked);
    return true;
}

bool inner_unmask(const InnerWord *masked, const InnerWord *masks, int64_t count, double *products, Error *error) {
    for (int64_t i = 0; i < count; i++)
        products[i] = (double)*(const int64_t *)&masked[i];
    return true;
}

static bool find_dataset(void *context, const char *id, Path *found) {
    *found = path_format("%s/%s", folder, id);
    return true;
}

static void restart_party(void) {
    arena_free(&process.arena);
    process = (Party){share, "job", folder, {NULL, find_dataset, NULL, folder, 1, 64 << 20}, kept_record};
}

static void spoil_field(json_t *fields, const uint8_t *choices) {
    static const char VALUES[] =
        "[0, 1, 2, 23, 25, -1, 0.5, -0.5, 1e-300, 1e99, 1e300, 9223372036854775807, true, null,"
        " {}, \"\", \"a\", \"offer_keys\", \"intersect\", \"begin\", \"residuals\", \"gradient\","
        " \"replay\", \"finish\", \"recall_keys\", \"score\"]";
    json_auto_t *values = json_loads(VALUES, 0, NULL);
    void *place = json_object_iter(fields);
    for (size_t skipped = choices[0] % (json_object_size(fields) + 1); skipped > 0; skipped--)
        place = json_object_iter_next(fields, place);
    json_object_set(fields, place ? json_object_iter_key(place) : "is_new",
                    json_array_get(values, choices[1] % json_array_size(values)));
}

/* A copy that has just its own bytes, so that a read beyond them shows. */
static Message transfer(Message message, Arena *arena) {
    enum { FIELD, BYTES, LENGTH, RESTART, KINDS };
    const uint8_t *head = (const uint8_t *)change.bytes;
    int kind = transfers++ == head[0] % TRANSFERS ? head[1] % KINDS : KINDS;
    size_t number = kind == KINDS ? 0 : (size_t)(head[2] + 256 * head[3]),
           length = kind == LENGTH ? number : message.length;
    char *payload = calloc(length, 1);
    arena_defer(arena, free, payload);
    if (message.length) memcpy(payload, message.payload, (size_t)size_min((int64_t)length, (int64_t)message.length));
    for (int64_t i = HEAD_BYTES; kind == BYTES && length && i < change.length; i++)
        payload[(number + (size_t)i) % length] = change.bytes[i];
    json_t *fields = arena_keep_json(arena, json_deep_copy(message.fields));
    if (kind == FIELD) spoil_field(fields, head + 2);
    if (kind == RESTART) json_object_set_new(fields, "restarts", json_true());
    return (Message){fields, payload, length};
}

bool party_reply(Party *party, const char *subject, Message reply, Error *error) {
    *awaited = transfer(reply, reply_arena);
    json_decref(reply.fields);
    return true;
}

void party_keep(Party *party, json_t *record) {
    json_decref(kept_record);
    party->record = kept_record = record;
}

bool party_offers_column(const Party *party, const char *name) {
    return true;
}

bool links_exchange(Links *links, const Message *messages, Message *replies, Arena *arena, Error *error) {
    if (!messages->fields) return true;
    Message message = transfer(*messages, reply_arena = arena);
    if (json_object_get(message.fields, "restarts")) restart_party();
    awaited = replies;
    for (const PartyHandler *handler = VERTICAL_MODE.handlers; handler->type; handler++)
        if (text_equals(handler->type, json_text_at(message.fields, "type")))
            return handler->handle(&process, &message, error);
    return message_refuse(error, "its type is not known");
}

bool links_broadcast(Links *links, Message message, Message *replies, Arena *arena, Error *error) {
    return links_exchange(links, &message, replies, arena, error);
}

Links *links_open(LinkRequest request, Arena *arena, Error *error) {
    return arena_alloc(arena, 1, 1);
}

int links_count(const Links *links) {
    return 1;
}

const char *links_job(const Links *links) {
    return "job";
}

bool links_blame(const Links *links, int party, Error *error) {
    return false;
}

void links_report_progress(Links *links, json_t *progress) {
    json_decref(progress);
}

void links_end(Links *links) {
}

static void remove_folder(void) {
    path_remove(folder, &(Error){0});
}

static void create_dataset(const char *id, bool is_own) {
    SCOPED_BUFFER rows = {.limit = FUZZED_BYTES};
    buffer_append_text(&rows, is_own ? "id,y\n" : "id,a,b\n");
    for (int row = 0; row < ROWS; row++)
        if (is_own)
            buffer_format(&rows, "k%d,%s\n", row, row % 3 ? "yes" : "no");
        else
            buffer_format(&rows, "k%d,%d.5,%d.25\n", row, row * 7 % 11, row * 5 % 13);
    Path path = path_format("%s/%s", folder, id), file = path_format("%s/rows", folder);
    Error error = {0};
    folder_create(path.text, &error);
    file_save(file.text, rows.bytes, rows.length, &error);
    json_decref(dataset_create(path.text, &(DataSource){.path = file.text}, 1, NULL, &error));
    if (error_is_set(&error)) abort();
}

static void ignore_event(void *context, const json_t *event) {
}

static JobCommand go_on(void *context, int64_t finished_epochs) {
    return JOB_GO_ON;
}

static bool train_and_predict(void) {
    static const char SPEC[] =
        "{\"dataset\": \"own\", \"target\": \"y\", \"threads\": 1, \"training\": {\"epochs\": 3}, \"validation\":"
        " {\"fraction\": 0.1}, \"federated\": {\"mode\": \"vertical\", \"key\": \"id\", \"parties\": [{\"url\": "
        "\"u\"}]}}";
    SCOPED_ARENA arena = {0};
    Path job_folder = path_format("%s/job", folder);
    json_auto_t *given = json_loads(SPEC, 0, NULL), *finished = json_object(), *mistakes = json_array();
    JobEnvironment environment = process.environment;
    FederatedJob job = {given, spec_decode(given, &arena, mistakes), NULL, &environment};
    Error error = {0};
    path_discard(job_folder.text);
    path_discard(path_format("%s/directions", folder).text);
    folder_create(job_folder.text, &error);
    JobOutcome outcome =
        VERTICAL_MODE.run(job, job_folder.text, &(JobObserver){NULL, ignore_event, go_on}, finished, &error);
    if ((outcome == JOB_FAILED) != error_is_set(&error)) abort();
    if (outcome == JOB_FAILED) return false;
    restart_party();
    Model *model = model_load(path_format("%s/" JOB_MODEL_FILE, job_folder.text).text, &error);
    Dataset *dataset = dataset_open(path_format("%s/own", folder).text, &error);
    ScoreRequest request = {json_object_get(json_object_get(given, "federated"), "parties"), true};
    if (!model || !vertical_add_scores(model, dataset, request, &arena, &error) != error_is_set(&error)) abort();
    dataset_close(dataset);
    model_free(model);
    return !error_is_set(&error);
}

static bool run_with(Span input) {
    change = input;
    transfers = 0;
    json_decref(kept_record);
    kept_record = NULL;
    restart_party();
    return train_and_predict();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    if (!share) {
        engine_start();
        if (!mkdtemp(folder)) abort();
        atexit(remove_folder);
        create_dataset("own", true);
        create_dataset("theirs", false);
        share = json_pack("{s:s, s:i}", "dataset", "theirs", "max_epochs", 100);
        /* A restart before the first message spoils nothing, so this must reach every one. */
        if (!run_with((Span){"\0\3\0\0", 4}) || transfers != TRANSFERS) abort();
    }
    if (length >= HEAD_BYTES) run_with(FUZZ_INPUT);
    return 0;
}
