/* A thin layer over SQLite. After the first error a transaction's statements do nothing, so a caller runs them all and
 * checks once, at the commit.
 *
 * All writes go through one connection, in turn. Each reader gets a connection and a snapshot of its own. */
#pragma once

#include "store/store.h"

typedef struct Database Database;
typedef struct Sql Sql;

typedef enum {
    OPEN_WRITE,
    OPEN_READ,
    OPEN_IMMUTABLE, /* reads the database's own file, with no locks and without its write-ahead log */
} OpenMode;

Database *database_open(const char *path, OpenMode mode, Error *error);
/* One that was open for writing is left as a single file, out of WAL mode, unless another process has it open. */
void database_close(Database *database);

/* Call these two only while this process does not have the database open: closing a file drops SQLite's locks on it. */
bool database_is_in_wal_mode(const char *path);
typedef enum { DATABASE_SOUND, DATABASE_CORRUPT, DATABASE_UNREADABLE /* as on a full disk */ } DatabaseHealth;
DatabaseHealth database_check(const char *path, OpenMode mode);

/* Empties the write-ahead log, so that deleted rows are in no file. False if a reader was in the way: try again. */
bool database_truncate_log(Database *database);
/* For caches: a number that changes with every write. It is 0 while a write is open, when nothing may be cached. */
uint64_t database_generation(const Database *database);
/* Writes a consistent snapshot to a file that does not exist yet. It is not in WAL mode. */
bool database_copy(Database *database, const char *path, Error *error);

/* Each of these begins a transaction and is never NULL. Keep it in a ScopedSql: at the end of that variable's scope,
 * what was not committed is rolled back, and the next writer gets its turn. */
Sql *sql_read(Database *database, Error *error);
Sql *sql_write(Database *database, Error *error);
/* Its commit does not wait for the disk. A power cut may undo it, whole. */
Sql *sql_write_unsynced(Database *database, Error *error);

void sql_release(Sql **scoped);
#define ScopedSql __attribute__((cleanup(sql_release))) Sql

bool sql_commit(Sql *sql);
/* After a commit that failed while syncing, the transaction may still turn up at the next start. */
bool sql_is_in_doubt(const Sql *sql);
Error *sql_error(const Sql *sql);

#define SQL_NOW "strftime('%Y-%m-%dT%H:%M:%fZ')"
#define SQL_UNIX_TIME "((julianday() - 2440587.5) * 86400)"

/* These take a statement and then the values of ?1, ?2, …: texts, integers, doubles or JSON. A column declared as JSON
 * comes back parsed. Once the error is set they do nothing, and return 0, NULL or an empty array. */

/* The number of rows changed. */
#define sql_run(sql, ...) sql_run_with(sql, SQL_VALUES(__VA_ARGS__))
/* The first column of the first row. */
#define sql_integer(sql, ...) sql_integer_with(sql, SQL_VALUES(__VA_ARGS__))
#define sql_id(sql, ...) sql_id_with(sql, SQL_VALUES(__VA_ARGS__))
/* The first row as an object; all rows as an array of those; the first column as an array. */
#define sql_row(sql, ...) sql_row_with(sql, SQL_VALUES(__VA_ARGS__))
#define sql_rows(sql, ...) sql_rows_with(sql, SQL_VALUES(__VA_ARGS__))
#define sql_column(sql, ...) sql_column_with(sql, SQL_VALUES(__VA_ARGS__))
/* {"data", "next"}, from a statement that gives rows by their first column, descending. If that column is named
 * "cursor", the rows leave it out. */
#define sql_page(sql, limit, ...) sql_page_with(sql, limit, SQL_VALUES(__VA_ARGS__))

/* Several statements, with no values. */
void sql_script(Sql *sql, const char *script);

typedef struct {
    enum { SQL_END, SQL_TEXT, SQL_INTEGER, SQL_REAL, SQL_JSON } type;
    union {
        const char *text;
        int64_t integer;
        double real;
        const json_t *json;
    };
} SqlValue;

int64_t sql_run_with(Sql *sql, const SqlValue *values);
int64_t sql_integer_with(Sql *sql, const SqlValue *values);
Id sql_id_with(Sql *sql, const SqlValue *values);
json_t *sql_row_with(Sql *sql, const SqlValue *values);
json_t *sql_rows_with(Sql *sql, const SqlValue *values);
json_t *sql_column_with(Sql *sql, const SqlValue *values);
json_t *sql_page_with(Sql *sql, int limit, const SqlValue *values);

SqlValue sql_from_text(const char *text);
SqlValue sql_from_integer(int64_t integer);
SqlValue sql_from_real(double real);
SqlValue sql_from_json(const json_t *json);

// clang-format off
#define SQL_1(value) _Generic((value),                              \
    char *: sql_from_text, const char *: sql_from_text,             \
    json_t *: sql_from_json, const json_t *: sql_from_json,         \
    double: sql_from_real, default: sql_from_integer)(value)
// clang-format on
#define SQL_2(value, ...) SQL_1(value), SQL_1(__VA_ARGS__)
#define SQL_3(value, ...) SQL_1(value), SQL_2(__VA_ARGS__)
#define SQL_4(value, ...) SQL_1(value), SQL_3(__VA_ARGS__)
#define SQL_5(value, ...) SQL_1(value), SQL_4(__VA_ARGS__)
#define SQL_6(value, ...) SQL_1(value), SQL_5(__VA_ARGS__)
#define SQL_7(value, ...) SQL_1(value), SQL_6(__VA_ARGS__)
#define SQL_8(value, ...) SQL_1(value), SQL_7(__VA_ARGS__)
#define SQL_9(value, ...) SQL_1(value), SQL_8(__VA_ARGS__)
#define SQL_10(value, ...) SQL_1(value), SQL_9(__VA_ARGS__)
#define SQL_11(value, ...) SQL_1(value), SQL_10(__VA_ARGS__)
#define SQL_BY_COUNT(a, b, c, d, e, f, g, h, i, j, k, chosen, ...) chosen
#define SQL_VALUES(...)                                                                                            \
    ((const SqlValue[]){SQL_BY_COUNT(__VA_ARGS__, SQL_11, SQL_10, SQL_9, SQL_8, SQL_7, SQL_6, SQL_5, SQL_4, SQL_3, \
                                     SQL_2, SQL_1, )(__VA_ARGS__),                                                 \
                        {.type = SQL_END}})
