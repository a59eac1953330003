#include "store/sql.h"

#include "engine/base/caseless.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sqlite3.h>
#include <unistd.h>

enum { BUSY_MILLISECONDS = 5000, OPENING_MILLISECONDS = 120000, TRUNCATING_MILLISECONDS = 20 };
enum { LOG_RESERVE_BYTES = 8 << 20, PAGE_BYTES = 16 << 20, TRUNCATING_TRIES = 10 };

struct Sql {
    Database *database;
    sqlite3 *connection;
    sqlite3_stmt **statements; /* every one that it has prepared */
    size_t statement_count;
    Error *error;
    bool is_synced, is_in_doubt;
    int last_code; /* SQLite's, of the latest failure */
    Sql *next_idle;
};

struct Database {
    char *path, *uri;
    OpenMode mode;
    pthread_mutex_t writer_mutex, idle_mutex;
    Sql writer;
    Sql *idle_readers;
    _Atomic uint64_t generation;
    int truncating_tries; /* that are left, while the log holds a deleted token; with the writer's mutex */
};

static bool fail(Sql *sql) {
    int code = sqlite3_errcode(sql->connection), cause = sqlite3_system_errno(sql->connection);
    sql->last_code = code;
    if (code == SQLITE_FULL || (code == SQLITE_IOERR && (cause == ENOSPC || cause == EDQUOT)))
        return error_set(sql->error, ERROR_NO_SPACE, "disk_full", "the disk of the data directory is full");
    if (code == SQLITE_IOERR && cause == EROFS)
        return error_set(sql->error, ERROR_NO_SPACE, "disk_read_only", "the disk of the data directory is read-only");
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return error_set(sql->error, ERROR_INTERNAL, "store_error",
                         "the database failed: %s. Run traind restore BACKUP or, with no backup, move traind.db and "
                         "its log away and run traind recover",
                         sqlite3_errmsg(sql->connection));
    return error_set(sql->error, ERROR_INTERNAL, "store_error", "the database failed: %s",
                     sqlite3_errmsg(sql->connection));
}

void sql_script(Sql *sql, const char *script) {
    if (!error_is_set(sql->error) && sqlite3_exec(sql->connection, script, NULL, NULL, NULL) != SQLITE_OK) fail(sql);
}

/* contains(text, part), in upper or lower case. SQLite's own lower() and LIKE know only ASCII. */
static void contains(sqlite3_context *context, int count, sqlite3_value **values) {
    (void)count;
    const char *text = (const char *)sqlite3_value_text(values[0]), *part = (const char *)sqlite3_value_text(values[1]);
    sqlite3_result_int(context, text && part && caseless_contains(text, part));
}

static void connect_to(Sql *sql, int flags) {
    if (sqlite3_open_v2(sql->database->uri, &sql->connection, flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL) ==
        SQLITE_OK) {
        sqlite3_busy_timeout(sql->connection, BUSY_MILLISECONDS);
        sqlite3_create_function(sql->connection, "contains", 2, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL, contains,
                                NULL, NULL);
        return;
    }
    fail(sql);
    sqlite3_close(sql->connection);
    sql->connection = NULL;
}

static void disconnect(Sql *sql) {
    for (size_t i = 0; i < sql->statement_count; i++)
        sqlite3_finalize(sql->statements[i]);
    free(sql->statements);
    sqlite3_close(sql->connection);
}

/* Deleting needs a commit, and a commit needs room in the log. With that room set aside, a disk that others have
 * filled can still be freed. SQLite holds no lock on this file, so opening it is safe. */
static void reserve_log(const char *path) {
    int descriptor = open(path_format("%s-wal", path).text, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    (void)fallocate(descriptor, FALLOC_FL_KEEP_SIZE, 0, LOG_RESERVE_BYTES);
    close(descriptor);
}

/* The caller frees it with sqlite3_free. */
static char *uri_of(const char *path, OpenMode mode) {
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, "file:");
    for (const char *byte = path; *byte; byte++)
        sqlite3_str_appendf(uri, strchr("%?#", *byte) ? "%%%02X" : "%c", *byte);
    if (mode == OPEN_IMMUTABLE) sqlite3_str_appendall(uri, "?immutable=1");
    return sqlite3_str_finish(uri);
}

/* Triggers delete a coordinator's tokens, and the write-ahead log keeps earlier versions of their page. */
static void note_change(void *context, int operation, const char *schema, const char *table, sqlite3_int64 row) {
    (void)schema, (void)row;
    Database *database = context;
    if (operation == SQLITE_DELETE && text_equals(table, "job_links")) database->truncating_tries = TRUNCATING_TRIES;
}

/* Entering WAL mode waits for readers, such as a backup that began while no server ran. */
static void prepare_to_write(Sql *writer) {
    sqlite3_busy_timeout(writer->connection, OPENING_MILLISECONDS);
    sql_script(writer, "PRAGMA auto_vacuum = FULL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
                       "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16777216");
    if (!text_equals(sql_id(writer, "PRAGMA journal_mode = WAL").text, "wal"))
        error_set(writer->error, ERROR_INTERNAL, "store_error",
                  "the database needs a local disk, for its write-ahead log: see --database-dir");
    sql_script(writer, "PRAGMA user_version"); /* a first read makes the log's file */
    sqlite3_busy_timeout(writer->connection, BUSY_MILLISECONDS);
    sqlite3_update_hook(writer->connection, note_change, writer->database);
    reserve_log(writer->database->path);
}

Database *database_open(const char *path, OpenMode mode, Error *error) {
    Database *database = memory_alloc(1, sizeof *database);
    *database = (Database){memory_copy_text(path), uri_of(path, mode), mode, PTHREAD_MUTEX_INITIALIZER,
                           PTHREAD_MUTEX_INITIALIZER};
    Sql *writer = &database->writer;
    *writer = (Sql){.database = database, .error = error, .is_synced = true};
    connect_to(writer, mode == OPEN_WRITE ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY);
    if (mode == OPEN_WRITE && writer->connection) prepare_to_write(writer);
    if (!error_is_set(error)) return database;
    database_close(database);
    return NULL;
}

void database_close(Database *database) {
    if (!database) return;
    while (database->idle_readers) {
        Sql *reader = database->idle_readers;
        database->idle_readers = reader->next_idle;
        disconnect(reader);
        free(reader);
    }
    if (database->mode == OPEN_WRITE && database->writer.connection)
        sqlite3_exec(database->writer.connection,
                     "PRAGMA busy_timeout = 0; PRAGMA synchronous = FULL; PRAGMA journal_mode = DELETE", NULL, NULL,
                     NULL);
    disconnect(&database->writer);
    sqlite3_free(database->uri);
    free(database->path);
    free(database);
}

bool database_is_in_wal_mode(const char *path) {
    enum { READ_VERSION_OFFSET = 19, WAL_VERSION = 2 }; /* of SQLite's file header */
    unsigned char version = 0;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    bool is_read = pread(descriptor, &version, 1, READ_VERSION_OFFSET) == 1;
    close(descriptor);
    return is_read && version == WAL_VERSION;
}

DatabaseHealth database_check(const char *path, OpenMode mode) {
    Error error = {0};
    Database *database = database_open(path, mode, &error);
    if (!database) return DATABASE_UNREADABLE;
    Id verdict = sql_id(&database->writer, "PRAGMA integrity_check(1)");
    bool is_corrupt = !error_is_set(&error) || database->writer.last_code == SQLITE_CORRUPT;
    database_close(database);
    if (text_equals(verdict.text, "ok")) return DATABASE_SOUND;
    return is_corrupt ? DATABASE_CORRUPT : DATABASE_UNREADABLE;
}

/* Writers wait meanwhile, so it gives readers only a moment. */
static bool truncate_log(Database *database) {
    sqlite3 *connection = database->writer.connection;
    sqlite3_busy_timeout(connection, TRUNCATING_MILLISECONDS);
    bool is_truncated =
        sqlite3_wal_checkpoint_v2(connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) == SQLITE_OK;
    sqlite3_busy_timeout(connection, BUSY_MILLISECONDS);
    if (is_truncated) reserve_log(database->path);
    return is_truncated;
}

bool database_truncate_log(Database *database) {
    pthread_mutex_lock(&database->writer_mutex);
    bool is_truncated = truncate_log(database);
    pthread_mutex_unlock(&database->writer_mutex);
    return is_truncated;
}

static Sql *take_reader(Database *database, Error *error) {
    pthread_mutex_lock(&database->idle_mutex);
    Sql *sql = database->idle_readers;
    if (sql) database->idle_readers = sql->next_idle;
    pthread_mutex_unlock(&database->idle_mutex);
    if (!sql) sql = memory_alloc(1, sizeof *sql);
    sql->database = database;
    sql->error = error;
    if (!sql->connection) connect_to(sql, SQLITE_OPEN_READONLY);
    return sql;
}

bool database_copy(Database *database, const char *path, Error *error) {
    ScopedSql *sql = take_reader(database, error);
    sql_run(sql, "VACUUM INTO ?", path);
    return !error_is_set(error);
}

uint64_t database_generation(const Database *database) {
    uint64_t generation = database->generation;
    return generation % 2 ? 0 : generation + 1;
}

Sql *sql_read(Database *database, Error *error) {
    Sql *sql = take_reader(database, error);
    sql_run(sql, "BEGIN");
    return sql;
}

static Sql *take_writer(Database *database, bool is_synced, Error *error) {
    pthread_mutex_lock(&database->writer_mutex);
    database->generation++;
    Sql *sql = &database->writer;
    sql->error = error;
    sql->is_in_doubt = false;
    if (is_synced != sql->is_synced)
        sql_script(sql, is_synced ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
    if (!error_is_set(error)) sql->is_synced = is_synced;
    sql_run(sql, "BEGIN IMMEDIATE");
    return sql;
}

Sql *sql_write(Database *database, Error *error) {
    return take_writer(database, true, error);
}

Sql *sql_write_unsynced(Database *database, Error *error) {
    return take_writer(database, false, error);
}

bool sql_commit(Sql *sql) {
    if (error_is_set(sql->error)) return false;
    sql_run(sql, "COMMIT");
    sql->is_in_doubt = error_is_set(sql->error) && sqlite3_errcode(sql->connection) != SQLITE_FULL;
    return !error_is_set(sql->error);
}

void sql_release(Sql **scoped) {
    Sql *sql = *scoped;
    Database *database = sql->database;
    Error ignored = {0};
    sql->error = &ignored;
    if (sql->connection && !sqlite3_get_autocommit(sql->connection)) sql_run(sql, "ROLLBACK");
    sql->error = NULL;
    if (sql == &database->writer) {
        database->generation++;
        if (database->truncating_tries > 0)
            database->truncating_tries = truncate_log(database) ? 0 : database->truncating_tries - 1;
        pthread_mutex_unlock(&database->writer_mutex);
        return;
    }
    pthread_mutex_lock(&database->idle_mutex);
    sql->next_idle = database->idle_readers;
    database->idle_readers = sql;
    pthread_mutex_unlock(&database->idle_mutex);
}

bool sql_is_in_doubt(const Sql *sql) {
    return sql->is_in_doubt;
}

Error *sql_error(const Sql *sql) {
    return sql->error;
}

SqlValue sql_from_text(const char *text) {
    return (SqlValue){SQL_TEXT, .text = text};
}

SqlValue sql_from_integer(int64_t integer) {
    return (SqlValue){SQL_INTEGER, .integer = integer};
}

SqlValue sql_from_real(double real) {
    return (SqlValue){SQL_REAL, .real = real};
}

SqlValue sql_from_json(const json_t *json) {
    return (SqlValue){SQL_JSON, .json = json};
}

static sqlite3_stmt *prepare(Sql *sql, const char *text) {
    for (size_t i = 0; i < sql->statement_count; i++)
        if (text_equals(sqlite3_sql(sql->statements[i]), text)) return sql->statements[i];
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v3(sql->connection, text, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL) != SQLITE_OK) {
        fail(sql);
        return NULL;
    }
    sql->statements = memory_resize(sql->statements, sql->statement_count + 1, sizeof *sql->statements);
    return sql->statements[sql->statement_count++] = statement;
}

static int bind_value(sqlite3_stmt *statement, int place, SqlValue value) {
    switch (value.type) {
    case SQL_TEXT: return sqlite3_bind_text(statement, place, value.text, -1, SQLITE_STATIC);
    case SQL_INTEGER: return sqlite3_bind_int64(statement, place, value.integer);
    case SQL_REAL: return sqlite3_bind_double(statement, place, value.real);
    default: return sqlite3_bind_text(statement, place, value.json ? json_to_text(value.json) : NULL, -1, free);
    }
}

static sqlite3_stmt *start(Sql *sql, const SqlValue *values) {
    sqlite3_stmt *statement = error_is_set(sql->error) ? NULL : prepare(sql, values[0].text);
    if (!statement) return NULL;
    for (int place = 1; place <= sqlite3_bind_parameter_count(statement) && values[place].type != SQL_END; place++)
        if (bind_value(statement, place, values[place]) != SQLITE_OK) fail(sql);
    return statement;
}

static bool next_row(Sql *sql, sqlite3_stmt *statement) {
    if (error_is_set(sql->error)) return false;
    int result = sqlite3_step(statement);
    if (result != SQLITE_ROW && result != SQLITE_DONE) fail(sql);
    return result == SQLITE_ROW;
}

static void finish(sqlite3_stmt *statement) {
    if (!statement) return;
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
}

static json_t *cell_json(Sql *sql, sqlite3_stmt *statement, int column) {
    switch (sqlite3_column_type(statement, column)) {
    case SQLITE_NULL: return json_null();
    case SQLITE_INTEGER: return json_integer(sqlite3_column_int64(statement, column));
    case SQLITE_FLOAT: return json_from_double(sqlite3_column_double(statement, column));
    default: break;
    }
    const char *text = (const char *)sqlite3_column_text(statement, column);
    const char *declared = sqlite3_column_decltype(statement, column);
    size_t length = (size_t)sqlite3_column_bytes(statement, column);
    if (!declared || !text_starts_with(declared, "JSON")) return json_from_bytes(text, length);
    json_t *value = json_loadb(text, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (value) return value;
    error_set(sql->error, ERROR_INTERNAL, "store_error", "the database holds a damaged %s",
              sqlite3_column_name(statement, column));
    return json_null();
}

static json_t *row_json(Sql *sql, sqlite3_stmt *statement) {
    json_t *row = json_object();
    for (int column = 0; column < sqlite3_column_count(statement); column++)
        json_object_set_new_nocheck(row, sqlite3_column_name(statement, column), cell_json(sql, statement, column));
    return row;
}

int64_t sql_run_with(Sql *sql, const SqlValue *values) {
    sqlite3_stmt *statement = start(sql, values);
    next_row(sql, statement);
    finish(statement);
    return error_is_set(sql->error) ? 0 : sqlite3_changes64(sql->connection);
}

int64_t sql_integer_with(Sql *sql, const SqlValue *values) {
    sqlite3_stmt *statement = start(sql, values);
    int64_t integer = next_row(sql, statement) ? sqlite3_column_int64(statement, 0) : 0;
    finish(statement);
    return integer;
}

Id sql_id_with(Sql *sql, const SqlValue *values) {
    sqlite3_stmt *statement = start(sql, values);
    Id id = id_from_text(next_row(sql, statement) ? (const char *)sqlite3_column_text(statement, 0) : NULL);
    finish(statement);
    return id;
}

json_t *sql_row_with(Sql *sql, const SqlValue *values) {
    sqlite3_stmt *statement = start(sql, values);
    json_t *row = next_row(sql, statement) ? row_json(sql, statement) : NULL;
    finish(statement);
    return row;
}

static json_t *collect(Sql *sql, const SqlValue *values, bool is_whole_rows) {
    json_t *items = json_array();
    sqlite3_stmt *statement = start(sql, values);
    while (next_row(sql, statement))
        json_array_append_new(items, is_whole_rows ? row_json(sql, statement) : cell_json(sql, statement, 0));
    finish(statement);
    return items;
}

json_t *sql_rows_with(Sql *sql, const SqlValue *values) {
    return collect(sql, values, true);
}

json_t *sql_column_with(Sql *sql, const SqlValue *values) {
    return collect(sql, values, false);
}

static int64_t row_bytes(sqlite3_stmt *statement) {
    int64_t bytes = 0;
    for (int column = 0; column < sqlite3_column_count(statement); column++)
        bytes += sqlite3_column_bytes(statement, column);
    return bytes;
}

json_t *sql_page_with(Sql *sql, int limit, const SqlValue *values) {
    json_t *rows = json_array(), *next = json_null();
    sqlite3_stmt *statement = start(sql, values);
    for (int64_t count = 0, bytes = 0, serial = 0; next_row(sql, statement); count++) {
        if (count == limit || bytes > PAGE_BYTES) {
            next = json_sprintf("%lld", (long long)serial);
            break;
        }
        json_t *row = row_json(sql, statement);
        serial = sqlite3_column_int64(statement, 0);
        json_object_del(row, "cursor");
        bytes += row_bytes(statement);
        json_array_append_new(rows, row);
    }
    finish(statement);
    return json_pack("{s:o, s:o}", "data", rows, "next", next);
}
