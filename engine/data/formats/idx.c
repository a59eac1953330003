/* IDX, the format of MNIST: two zero bytes, a type, a rank, the sizes and the items, all big-endian. */
#include "engine/base/memory.h"
#include "engine/data/formats/array.h"
#include "engine/data/formats/formats.h"

#include <endian.h>

typedef struct {
    char code, kind, item_bytes;
} IdxType;

static const IdxType *find_type(Span bytes) {
    static const IdxType TYPES[] = {{8, 'u', 1}, {9, 'i', 1}, {11, 'i', 2}, {12, 'i', 4}, {13, 'f', 4}, {14, 'f', 8}};
    if (bytes.length < 4 || bytes.bytes[0] || bytes.bytes[1] || bytes.bytes[3] == 0) return NULL;
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (TYPES[i].code == bytes.bytes[2]) return &TYPES[i];
    return NULL;
}

bool idx_matches(Span bytes) {
    return find_type(bytes) != NULL;
}

bool idx_read(Import *import, Blob *blob) {
    const IdxType *type = find_type(blob->span);
    int rank = type ? (unsigned char)blob->span.bytes[3] : 0;
    if (!type || rank > SHAPE_MAX_RANK + 1 || blob->span.length < 4 + 4 * rank)
        return import_refuse(import, "broken_array", "the IDX header is damaged, or has more than %d axes",
                             SHAPE_MAX_RANK + 1);
    NdArray array = {.kind = type->kind,
                     .item_bytes = (unsigned char)type->item_bytes,
                     .is_big_endian = true,
                     .rank = rank,
                     .items = span_after(blob->span, 4 + 4 * rank)};
    for (int axis = 0; axis < rank; axis++) {
        uint32_t size;
        memcpy(&size, blob->span.bytes + 4 + 4 * axis, sizeof size);
        array.sizes[axis] = be32toh(size);
    }
    import->format = "idx";
    return array_read(import, blob, &array);
}
