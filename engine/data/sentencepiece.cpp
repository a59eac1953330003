extern "C" {
#include "engine/data/sentencepiece.h"
}

#include <algorithm>
#include <sentencepiece_processor.h>

struct SentencePiece {
    sentencepiece::SentencePieceProcessor processor;
};

SentencePiece *sentencepiece_open(const char *bytes, size_t length) {
    auto model = std::make_unique<SentencePiece>();
    try {
        return model->processor.LoadFromSerializedProto({bytes, length}).ok() ? model.release() : nullptr;
    } catch (...) { /* its trie throws at a piece that holds a NUL */
        return nullptr;
    }
}

void sentencepiece_close(void *model) {
    delete static_cast<SentencePiece *>(model);
}

int sentencepiece_count(const SentencePiece *model) {
    return model->processor.GetPieceSize();
}

int sentencepiece_unknown_id(const SentencePiece *model) {
    return model->processor.unk_id();
}

int64_t sentencepiece_encode(const SentencePiece *model, const char *text, size_t length, int32_t *ids, int64_t most) {
    std::vector<int> all;
    if (!model->processor.Encode({text, length}, &all).ok()) return 0;
    return std::copy_n(all.begin(), std::min(most, (int64_t)all.size()), ids) - ids;
}
