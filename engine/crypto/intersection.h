/* Private set intersection by Diffie–Hellman (Meadows, 1986; Huberman, Franklin and Hogg, 1999), in the form of an
 * oblivious pseudorandom function (Jarecki and Liu, 2010) on ristretto255, for 128 bits of security.
 *
 * The server's secret gives each key a tag, and it hands over the tags of its own keys. The client learns the tags of
 * its keys by sending them blinded, and looks them up. So the client learns which keys both have and how many the
 * server has, and the server learns only how many the client has. */
#pragma once

#include "engine/base/team.h"

typedef struct {
    uint8_t bytes[32];
} PsiSecret;

typedef struct {
    uint8_t bytes[32];
} PsiPoint;

typedef struct {
    uint8_t bytes[16];
} PsiTag;

PsiSecret psi_secret_generate(void);

/* The server's two steps. A team may be NULL. `evaluated` may be `blinded` itself. */
void psi_tag(const PsiSecret *secret, const char *const *keys, int64_t count, PsiTag *tags, Team *team);
bool psi_evaluate(const PsiSecret *secret, const PsiPoint *blinded, int64_t count, PsiPoint *evaluated, Team *team,
                  Error *error);

/* The client's two. It draws a new secret for each set of keys. */
void psi_blind(const PsiSecret *secret, const char *const *keys, int64_t count, PsiPoint *blinded, Team *team);
bool psi_unblind(const PsiSecret *secret, const PsiPoint *evaluated, int64_t count, PsiTag *tags, Team *team,
                 Error *error);

/* For qsort and bsearch, of tags or of structs that start with one. Sorted tags say nothing of their rows' order. */
int psi_compare_tags(const void *left, const void *right);
