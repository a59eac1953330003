/* Keys, as texts that are equal where two datasets mean the same one: 42, "42", " 042 " and "42.0". */
#pragma once

#include "engine/data/dataset.h"

/* What tells two keys apart. It does only where some side has two that differ in nothing else. */
typedef struct {
    bool keeps_case, keeps_zeros;
} KeyRules;

/* As a message's fields have them. */
KeyRules key_rules_from_json(const json_t *fields);
json_t *key_rules_to_json(KeyRules rules);
/* Adds what this column needs. */
void key_rules_extend(KeyRules *rules, const Column *column, int64_t rows);

/* NULL, with an error, if there is no such column or it cannot hold keys. */
const Column *keys_find_column(const Dataset *dataset, const char *name, Error *error);

typedef struct {
    int64_t count;
    const char **texts; /* each once */
    int32_t *by_row;    /* its place among those, or −1 where it is blank */
    int64_t blank_rows;
} Keys;

bool keys_read(Keys *keys, const Column *column, int64_t rows, KeyRules rules, Arena *arena, Error *error);
