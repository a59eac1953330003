#include "service/federation/party.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/federation/modes.h"

#include <fcntl.h>
#include <unistd.h>

/* The service names each message's file, and the file for its reply, in a line on standard input. */
struct PartyChannel {
    FILE *events;
    const char *dataset_folder, *mode;
    Arena arena; /* of the present message */
    Mapping message;
    const char *reply_file; /* NULL once it is answered */
    json_t *record;
    bool has_new_record;
};

static void forget_message(PartyChannel *channel) {
    mapping_close(&channel->message);
    arena_free(&channel->arena);
}

bool party_receive(Party *party, Message *message, Error *error) {
    PartyChannel *channel = party->channel;
    forget_message(channel);
    SCOPED char *line = NULL;
    json_t *files = getline(&line, &(size_t){0}, stdin) > 0 ? json_loads(line, 0, NULL) : NULL;
    if (!arena_keep_json(&channel->arena, files))
        return error_set(error, ERROR_BUSY, "session_ended", "the session has ended");
    channel->reply_file = json_text_at(files, "reply");
    return mapping_open(&channel->message, json_text_at(files, "message"), error) &&
           message_parse(message, channel->message.bytes, (size_t)channel->message.length, &channel->arena, error);
}

/* It is not synced, as it ends with the process. */
static bool write_reply(const char *path, MessageHead head, Message reply, Error *error) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0) return error_from_errno(error, "cannot create a reply's file");
    if (file_write_all(descriptor, head.bytes, head.length, error) && reply.length > 0)
        file_write_all(descriptor, reply.payload, reply.length, error);
    if (close(descriptor) != 0) error_from_errno(error, "cannot write a reply's file");
    return !error_is_set(error);
}

static void add_replies(json_t *replies, const char *subject, int64_t count) {
    json_object_set_new(replies, subject, json_integer(json_integer_at(replies, subject) + count));
}

bool party_reply(Party *party, const char *subject, Message reply, Error *error) {
    PartyChannel *channel = party->channel;
    MessageHead head = message_head(arena_keep_json(&channel->arena, reply.fields), &channel->arena);
    if (error_is_set(error) || !write_reply(channel->reply_file, head, reply, error)) return false;
    json_auto_t *event = json_pack("{s:s, s:s, s:s, s:I, s:O*}", "event", "reply", "mode", channel->mode, "subject",
                                   subject, "bytes", (json_int_t)head.length + (json_int_t)reply.length, "record",
                                   channel->has_new_record ? channel->record : NULL);
    add_replies(party->replies, subject, 1);
    channel->has_new_record = false;
    channel->reply_file = NULL;
    json_write(channel->events, event);
    fputc('\n', channel->events);
    return fflush(channel->events) == 0 || error_from_errno(error, "cannot report to the server");
}

void party_keep(Party *party, json_t *record) {
    json_decref(party->channel->record);
    party->record = party->channel->record = record;
    party->channel->has_new_record = true;
}

bool party_offers_column(const Party *party, const char *name) {
    const json_t *columns = json_object_get(party->share, "columns");
    return !json_is_array(columns) || json_lists_text(columns, name);
}

static bool find_dataset(void *context, const char *id, Path *folder) {
    const Party *party = context;
    *folder = path_format("%s", party->channel->dataset_folder);
    return text_equals(id, json_text_at(party->share, "dataset"));
}

static bool find_no_model(void *context, const char *reference, char id[JOB_ID_SIZE], Path *file) {
    (void)context, (void)reference, (void)file;
    *id = '\0';
    return false;
}

/* A process keeps to the mode of its first message, as `own` is that mode's. */
static bool dispatch(Party *party, const Message *message, Error *error) {
    const char *type = json_text_at(message->fields, "type"), **mode_name = &party->channel->mode;
    for (const FederationMode *const *mode = FEDERATION_MODES; *mode; mode++) {
        for (const PartyHandler *handler = (*mode)->handlers; handler->type; handler++) {
            if (!text_equals(handler->type, type) || (*mode_name && *mode_name != (*mode)->name)) continue;
            if (!json_lists_text(json_object_get(party->share, "modes"), (*mode)->name))
                return error_set(error, ERROR_INVALID, "not_shared", "its share does not allow the %s mode",
                                 (*mode)->name);
            *mode_name = (*mode)->name;
            return handler->handle(party, message, error);
        }
    }
    return message_refuse(error, "its type is not known to this version of traind");
}

json_t *party_serve(const json_t *task, FILE *events, Error *error) {
    json_t *record = json_object_get(task, "record");
    PartyChannel channel = {events, json_text_at(task, "dataset_folder"), .record = json_incref(record)};
    json_auto_t *replies = json_object();
    const json_t *logged = json_object_get(task, "replies");
    for (size_t i = 0; i < json_array_size(logged); i++) {
        const json_t *entry = json_array_get(logged, i);
        add_replies(replies, json_text_at(entry, "subject"), json_integer_at(entry, "messages"));
    }
    Party party = {json_object_get(task, "share"),
                   json_text_at(task, "job"),
                   json_text_at(task, "folder"),
                   .record = record,
                   .channel = &channel,
                   .replies = replies};
    party.environment = (JobEnvironment){.context = &party,
                                         .find_dataset = find_dataset,
                                         .find_model = find_no_model,
                                         .scratch_folder = json_text_at(task, "scratch"),
                                         .default_threads = (int)json_integer_at(task, "threads"),
                                         .memory_limit = json_integer_at(task, "memory_limit")};
    for (Message message; party_receive(&party, &message, error) && dispatch(&party, &message, error);)
        continue;
    arena_free(&party.arena);
    forget_message(&channel);
    json_decref(channel.record);
    return NULL;
}
