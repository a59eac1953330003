/* For the tests of engine/data: files made on the spot, and tables of cases. JSON is written with ' for ". */
#pragma once

#include "tests/unit/unit.h"

#include "engine/base/buffer.h"
#include "engine/base/files.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/dataset.h"
#include "engine/data/span.h"

/* The setup and teardown of a group: they make and remove data_folder(). */
int data_setup(void **state);
int data_teardown(void **state);
const char *data_folder(void);
/* A new file in that folder. */
Path data_save(Span content);

/* NULL for NULL. */
json_t *data_json(const char *text);
Dataset *data_read(Span content, const char *options, const json_t *schema, Error *error);
/* These two fail the test if the content cannot be read. */
Dataset *data_must_read(Span content, const char *options, const json_t *schema);
/* Of all columns; the last is marked as the target. */
json_t *data_schema(Span content, const char *options);

typedef struct {
    const char *content, *options;
    const char *training; /* a file whose schema the content is read with */
    const char *table;    /* the names and then each row, as arrays: "['a'], [1], [2]" */
    const char *warning;  /* part of one; NULL if there must be none */
    const char *error;    /* part of it; NULL if there must be none */
} DataCase;

/* For content that is not a text. */
void data_check_bytes(Span content, DataCase expected);
void data_check_and_free(Buffer file, DataCase expected);
/* Takes the dataset, which is NULL after an error. */
void data_check_result(Dataset *dataset, const Error *error, DataCase expected);
/* The content is the rows of a request. */
void data_check_rows(const json_t *schema, DataCase expected);
void data_check_all(const DataCase *cases, size_t count);
#define DATA_CHECK_ALL(cases) data_check_all(cases, COUNT_OF(cases))

static inline Span buffer_span(const Buffer *buffer) {
    return (Span){buffer_text(buffer), (int64_t)buffer->length};
}

typedef struct {
    const char *name;
    Span content;
} DataMember;

typedef enum { PACK_ZIP, PACK_TAR_GZIP, PACK_GZIP } Packing;

/* The list ends with a member that has no name. The caller frees each buffer. */
Buffer data_pack(Packing packing, const DataMember *members);
Buffer data_npy(const char *type, bool is_column_major, const char *shape, Span items);
