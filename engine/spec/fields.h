/* Field tables. A row ties a member of a struct to a JSON field of the same name, and gives its default, its bounds
 * and its meaning. One table then decodes JSON into the struct, encodes the struct as JSON, and makes the JSON Schema:
 *
 *     {FIELD(TrainingSpec, shuffle), "true", "Takes the rows in a new order each epoch."},
 */
#pragma once

#include "engine/spec/mistakes.h"
#include "engine/spec/values.h"

typedef enum {
    FIELD_END, /* a table ends with a zeroed row */
    FIELD_FLAG,
    FIELD_INTEGER,
    FIELD_NUMBER,
    FIELD_TEXT,    /* the bounds are on its bytes */
    FIELD_CHOICE,  /* one of `choices`, held as its index */
    FIELD_ANY,     /* held as JSON, and checked by the code that reads it */
    FIELD_LIST,    /* of `fields[0]`; the bounds are on its length */
    FIELD_MAP,     /* from any text to `fields[0]` */
    FIELD_SECTION, /* an object with `fields`, held by a pointer */
    FIELD_VARIANT, /* a section whose `tag` picks its fields; its struct starts with a pointer to the Variant */
    FIELD_EITHER,  /* a struct with an optional member for each of `fields`; the value's JSON type picks one */
    FIELD_INCLUDE, /* stands for the rows of `fields` */
} FieldType;

typedef struct Field Field;

/* The first member of each entry of a registry: of families, layers, optimizers, encodings, and so on. */
typedef struct {
    const char *name;
    const Field *fields;
    const char *description;
    size_t size; /* of its struct, unless all the variants share one */
} Variant;

/* A registry: NULL past its last entry. */
typedef const Variant *VariantAt(int index);

struct Field {
    const char *name;
    FieldType type;
    size_t offset;
    size_t size; /* of the member; for a list or a map, of an item; for a section or a variant, of its struct */
    const char *fallback; /* the default, as JSON; REQUIRED; or NULL where leaving it out means something itself */
    const char *description;
    double minimum, maximum;
    bool above_minimum, below_maximum; /* the bound itself is excluded */
    const char *const *choices;        /* ends with NULL */
    const Field *fields; /* for a variant: those of an object that has the first of them in place of a tag */
    VariantAt *variants;
    const char *tag, *default_variant;
    bool ignores_unknown_keys; /* as a stored record does, to which a later release may have added */
    bool stays_unset;          /* an optional member whose default is its zero, so that a choice of that can be told */
};

extern const char REQUIRED[];

/* clang-format off */
#define MEMBER_OF(Struct, member) (((Struct *)0)->member)
#define FIELD_TYPE_OF(value) _Generic((value), \
    bool: FIELD_FLAG, OptionalFlag: FIELD_FLAG, \
    int64_t: FIELD_INTEGER, OptionalInteger: FIELD_INTEGER, \
    double: FIELD_NUMBER, OptionalNumber: FIELD_NUMBER, \
    unsigned: FIELD_CHOICE, OptionalChoice: FIELD_CHOICE, \
    const char *: FIELD_TEXT, json_t *: FIELD_ANY)

/* The start of a row, for a member that is a single value, a list, and so on. */
#define FIELD(Struct, member) \
    #member, FIELD_TYPE_OF(MEMBER_OF(Struct, member)), offsetof(Struct, member), sizeof MEMBER_OF(Struct, member)
#define LIST(Struct, member) #member, FIELD_LIST, offsetof(Struct, member), sizeof *MEMBER_OF(Struct, member).items
#define MAP(Struct, member) #member, FIELD_MAP, offsetof(Struct, member), sizeof *MEMBER_OF(Struct, member).items
#define SECTION(Struct, member) #member, FIELD_SECTION, offsetof(Struct, member), sizeof *MEMBER_OF(Struct, member)
#define VARIANT(Struct, member) #member, FIELD_VARIANT, offsetof(Struct, member), sizeof *MEMBER_OF(Struct, member)
#define EITHER(Struct, member) #member, FIELD_EITHER, offsetof(Struct, member), sizeof MEMBER_OF(Struct, member)
/* The same for the item of a list or a map. */
#define ITEM(Type) NULL, FIELD_TYPE_OF(*(Type *)0), 0, sizeof(Type)
#define LIST_ITEM(List) NULL, FIELD_LIST, 0, sizeof *((List *)0)->items
#define SECTION_ITEM(Struct) NULL, FIELD_SECTION, 0, sizeof(Struct)
#define VARIANT_ITEM(Struct) NULL, FIELD_VARIANT, 0, sizeof(Struct)

#define TABLE(...) (const Field[]){__VA_ARGS__, {0}}
#define INCLUDE(table) {.type = FIELD_INCLUDE, .fields = (table)}
#define CHOICES(...) .choices = (const char *const[]){__VA_ARGS__, NULL}
/* clang-format on */

#define BETWEEN(low, high) .minimum = (low), .maximum = (high)
#define UNBOUNDED 1e300
#define ANY_NUMBER BETWEEN(-UNBOUNDED, UNBOUNDED)
#define NOT_NEGATIVE BETWEEN(0, UNBOUNDED)
#define POSITIVE NOT_NEGATIVE, .above_minimum = true
#define FRACTION BETWEEN(0, 1), .below_maximum = true

/* These take a section or a variant, and its struct, which lives in the arena. */

/* A null counts as left out. A member that is wrong is added to `mistakes` and then treated as left out, so that later
 * checks can go on. NULL if the value as a whole is of no use. */
void *field_decode(const Field *field, const json_t *value, const char *pointer, Arena *arena, json_t *mistakes);
/* The struct with nothing but its defaults. `variant` is NULL for a section. */
void *field_defaults(const Field *field, const Variant *variant, Arena *arena) __attribute__((returns_nonnull));
/* NULL for NULL. */
json_t *field_encode(const Field *field, const void *decoded);

json_t *field_schema(const Field *field);

/* NULL if there is none. */
const Field *field_find(const Field *table, const char *name);
const Variant *variant_find(VariantAt *variants, const char *name);
/* −1 if the name is not among `choices`. */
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
