#include "engine/spec/fields.h"

#include "engine/base/memory.h"

#include <assert.h>

const char REQUIRED[] = "required";

const Field *field_walk_next(FieldWalk *walk) {
    while (walk->depth >= 0) {
        const Field *row = walk->rows[walk->depth];
        if (!row || row->type == FIELD_END) {
            walk->depth--;
            continue;
        }
        walk->rows[walk->depth]++;
        if (row->type != FIELD_INCLUDE) return row;
        assert(walk->depth + 1 < (int)COUNT_OF(walk->rows));
        walk->rows[++walk->depth] = row->fields;
    }
    return NULL;
}

const Field *field_find(const Field *table, const char *name) {
    for_each_field (field, table)
        if (text_equals(field->name, name)) return field;
    return NULL;
}

const Variant *variant_find(VariantAt *variants, const char *name) {
    for (int i = 0; variants(i); i++)
        if (text_equals(variants(i)->name, name)) return variants(i);
    return NULL;
}

int choice_index(const char *const *choices, const char *name) {
    for (int i = 0; choices[i]; i++)
        if (text_equals(choices[i], name)) return i;
    return -1;
}
