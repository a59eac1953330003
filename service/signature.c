#include "service/signature.h"

#include "engine/base/text.h"

#include <gnutls/crypto.h>
#include <stdio.h>

enum { SHORTEST_KEY = 24, LONGEST_KEY = 64, SHA256_BYTES = 32 };

/* The caller frees the key's data. */
static bool decode_secret(const char *secret, gnutls_datum_t *key) {
    static const char PREFIX[] = "whsec_";
    *key = (gnutls_datum_t){0};
    if (!text_starts_with(secret, PREFIX)) return false;
    const char *encoded = secret + strlen(PREFIX);
    gnutls_datum_t text = {(unsigned char *)encoded, (unsigned)strnlen(encoded, 4 * LONGEST_KEY)};
    if (encoded[text.size] || strpbrk(encoded, "- \t\r\n")) return false; /* which the decoder would pass over */
    return gnutls_base64_decode2(&text, key) == 0 && key->size >= SHORTEST_KEY && key->size <= LONGEST_KEY;
}

bool signature_check_secret(const char *secret, Error *error) {
    gnutls_datum_t key;
    bool is_valid = decode_secret(secret, &key);
    gnutls_free(key.data);
    return is_valid ||
           error_set(
               error, ERROR_INVALID, "invalid_secret",
               "a secret is whsec_ and the base64 of %d to %d bytes, as from: echo whsec_$(openssl rand -base64 32)",
               SHORTEST_KEY, LONGEST_KEY);
}

Signature signature_make(const char *secret, const char *id, int64_t timestamp, const char *body) {
    Signature signature = {""};
    gnutls_datum_t key, encoded = {0};
    gnutls_hmac_hd_t hmac;
    if (decode_secret(secret, &key) && gnutls_hmac_init(&hmac, GNUTLS_MAC_SHA256, key.data, key.size) == 0) {
        char between[32];
        unsigned char digest[SHA256_BYTES];
        gnutls_hmac(hmac, id, strlen(id));
        gnutls_hmac(hmac, between, (size_t)snprintf(between, sizeof between, ".%lld.", (long long)timestamp));
        gnutls_hmac(hmac, body, strlen(body));
        gnutls_hmac_deinit(hmac, digest);
        if (gnutls_base64_encode2(&(gnutls_datum_t){digest, sizeof digest}, &encoded) == 0)
            snprintf(signature.text, sizeof signature.text, "v1,%.*s", (int)encoded.size, (const char *)encoded.data);
    }
    gnutls_free(key.data);
    gnutls_free(encoded.data);
    return signature;
}
