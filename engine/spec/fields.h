/* Field tables: one row says a field's name, type, default, bounds and meaning.
 *
 * A spec stays JSON all the way. Decoding checks it against the tables and writes out the defaults, so the code that
 * reads it needs no checks, and the resolved spec is simply what that code saw. The same rows give the JSON Schema. */
#pragma once

#include "engine/spec/mistakes.h"

typedef enum {
    FIELD_END, /* a table ends with a zeroed row */
    FIELD_FLAG,
    FIELD_INTEGER,
    FIELD_NUMBER,
    FIELD_TEXT,    /* `maximum` bounds its bytes */
    FIELD_CHOICE,  /* one of `choices` */
    FIELD_LIST,    /* of `fields[0]`; the bounds are on its length */
    FIELD_MAP,     /* from any text to `fields[0]` */
    FIELD_SECTION, /* an object with `fields` */
    FIELD_VARIANT, /* an object whose `tag` picks its fields, or just that tag's value */
    FIELD_EITHER,  /* the first of `fields` that takes the value's JSON type */
    FIELD_ANY,     /* checked by the code that reads it */
    FIELD_INCLUDE, /* stands for the rows of `fields` */
} FieldType;

typedef struct Field Field;

/* The first member of each row of a registry: of layers, rules, encodings, and so on. */
typedef struct {
    const char *name;
    const Field *fields;
    const char *description;
} Variant;

/* NULL past the last. */
typedef const Variant *VariantAt(int index);

struct Field {
    const char *name;
    FieldType type;
    const char *fallback; /* the default, as JSON; REQUIRED; or NULL where leaving it out means something itself */
    const char *description;
    double minimum, maximum;
    bool above_minimum, below_maximum; /* the bound itself is excluded */
    const char *const *choices;        /* ends with NULL */
    const Field *fields; /* for a variant: those of an object that has the first of them in place of a tag */
    VariantAt *variants;
    const char *tag, *default_variant;
};

extern const char REQUIRED[];

#define BETWEEN(low, high) .minimum = (low), .maximum = (high)
#define UNBOUNDED 1e300
#define ANY_NUMBER BETWEEN(-UNBOUNDED, UNBOUNDED)
#define NOT_NEGATIVE BETWEEN(0, UNBOUNDED)
#define POSITIVE NOT_NEGATIVE, .above_minimum = true
#define FRACTION BETWEEN(0, 1), .below_maximum = true
#define CHOICES(...)                   \
    .choices = (const char *const[]) { \
        __VA_ARGS__, NULL              \
    }
#define TABLE(...)     \
    (const Field[]) {  \
        __VA_ARGS__, { \
            0          \
        }              \
    }
#define INCLUDE(table) \
    { .type = FIELD_INCLUDE, .fields = (table) }

/* Returns a checked copy with its defaults, in the table's order; a null counts as left out. A member that is wrong
 * is reported and then treated as left out, so that later checks can go on. NULL if the value itself is of no use. */
json_t *field_decode(const Field *field, const json_t *value, const char *pointer, json_t *mistakes);
/* The same for JSON text of our own, which must be right. */
json_t *field_decode_own(const Field *field, const char *format, ...) PRINTF_LIKE(2);

json_t *field_schema(const Field *field);

/* NULL if there is none. */
const Field *field_find(const Field *table, const char *name);
const Variant *variant_find(VariantAt *variants, const char *name);
/* The place of a decoded choice among `choices`. */
int choice_index(const char *const *choices, const char *name);

/* Walks a table and those that it includes. */
typedef struct {
    const Field *rows[4];
    int depth;
} FieldWalk;

const Field *field_walk_next(FieldWalk *walk);

#define for_each_field(field, table)                                           \
    for (FieldWalk walk_ = {{table}, 0}, *once_ = &walk_; once_; once_ = NULL) \
        for (const Field *(field); ((field) = field_walk_next(&walk_));)
