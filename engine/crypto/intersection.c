#include "engine/crypto/intersection.h"

#include "engine/crypto/parallel.h"

#include <sodium.h>

/* Each step multiplies points by one scalar. It starts from keys or from points, and ends with points or with tags. */
typedef struct {
    const uint8_t *scalar;
    const char *const *keys;
    const PsiPoint *points;
    PsiPoint *products;
    PsiTag *tags;
} Step;

PsiSecret psi_secret_generate(void) {
    PsiSecret secret;
    crypto_core_ristretto255_scalar_random(secret.bytes);
    return secret;
}

static PsiPoint hash_to_group(const char *key) {
    static const uint8_t DOMAIN[] = "traind set intersection";
    uint8_t hash[crypto_core_ristretto255_HASHBYTES];
    crypto_generichash(hash, sizeof hash, (const uint8_t *)key, strlen(key), DOMAIN, sizeof DOMAIN);
    PsiPoint point;
    crypto_core_ristretto255_from_hash(point.bytes, hash);
    return point;
}

static bool multiply_one(const void *context, int64_t index) {
    const Step *step = context;
    PsiPoint point = step->keys ? hash_to_group(step->keys[index]) : step->points[index], product;
    if (crypto_scalarmult_ristretto255(product.bytes, step->scalar, point.bytes) != 0) return false;
    if (step->products)
        step->products[index] = product;
    else
        crypto_generichash(step->tags[index].bytes, sizeof(PsiTag), product.bytes, sizeof product, NULL, 0);
    return true;
}

static bool refuse_point(Error *error) {
    return error_set(error, ERROR_INVALID, "bad_message", "a blinded key is not a point of ristretto255");
}

void psi_tag(const PsiSecret *secret, const char *const *keys, int64_t count, PsiTag *tags, Team *team) {
    parallel_for(team, count, multiply_one, &(Step){secret->bytes, .keys = keys, .tags = tags});
}

bool psi_evaluate(const PsiSecret *secret, const PsiPoint *blinded, int64_t count, PsiPoint *evaluated, Team *team,
                  Error *error) {
    Step step = {secret->bytes, .points = blinded, .products = evaluated};
    return parallel_for(team, count, multiply_one, &step) || refuse_point(error);
}

void psi_blind(const PsiSecret *secret, const char *const *keys, int64_t count, PsiPoint *blinded, Team *team) {
    parallel_for(team, count, multiply_one, &(Step){secret->bytes, .keys = keys, .products = blinded});
}

bool psi_unblind(const PsiSecret *secret, const PsiPoint *evaluated, int64_t count, PsiTag *tags, Team *team,
                 Error *error) {
    PsiSecret inverse;
    crypto_core_ristretto255_scalar_invert(inverse.bytes, secret->bytes);
    Step step = {inverse.bytes, .points = evaluated, .tags = tags};
    return parallel_for(team, count, multiply_one, &step) || refuse_point(error);
}

int psi_compare_tags(const void *left, const void *right) {
    return memcmp(left, right, sizeof(PsiTag));
}
