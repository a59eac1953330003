/* Google's SentencePiece library, behind a C header. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct SentencePiece SentencePiece;

/* From the bytes of a .model file; NULL if the library refuses them. Any number of threads may use it. */
SentencePiece *sentencepiece_open(const char *bytes, size_t length);
void sentencepiece_close(void *model);
int sentencepiece_count(const SentencePiece *model);
int sentencepiece_unknown_id(const SentencePiece *model);
/* Writes the ids of the text's first pieces, up to `most`, and returns how many. */
int64_t sentencepiece_encode(const SentencePiece *model, const char *text, size_t length, int32_t *ids, int64_t most);
