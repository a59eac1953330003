/* Inner products of one side's vector with the other side's columns, which only the side with the columns learns.
 *
 *   the key's holder                      the other side
 *   inner_encrypt(vector)          ──►    inner_multiply(columns), which masks each product
 *   inner_decrypt                  ◄──
 *                                  ──►    inner_unmask
 *
 * The arithmetic is exact, so the products do not depend on the key or the masks. */
#pragma once

#include "engine/crypto/paillier.h"

/* The magnitudes of the vector's elements, of the columns' and of the rows are below 2 to these powers. */
enum { INNER_VECTOR_BITS = 40, INNER_COLUMN_BITS = 24, INNER_ROW_BITS = 21, INNER_ROWS_PER_CIPHERTEXT = 8 };

/* A mask, or a masked product: 128 bits, little-endian. */
typedef struct {
    uint8_t bytes[16];
} InnerWord;

/* An element of a column that is not zero. */
typedef struct {
    int32_t row, value;
} InnerEntry;

/* Column c has the entries from starts[c] up to starts[c + 1], in any order. */
typedef struct {
    int64_t rows, count;
    const int64_t *starts;
    const InnerEntry *entries;
} InnerColumns;

int64_t inner_ciphertext_count(int64_t rows);

/* A team may be NULL. */
void inner_encrypt(const PaillierKey *key, const int64_t *vector, int64_t rows, Ciphertext *ciphertexts, Team *team);
/* Gives a ciphertext and a new mask for each column. */
bool inner_multiply(const PaillierKey *key, const Ciphertext *vector, InnerColumns columns, Ciphertext *products,
                    InnerWord *masks, Team *team, Error *error);
bool inner_decrypt(const PaillierKey *key, const Ciphertext *products, int64_t count, InnerWord *masked, Team *team,
                   Error *error);
bool inner_unmask(const InnerWord *masked, const InnerWord *masks, int64_t count, double *products, Error *error);
