#include "engine/base/safetensors.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <math.h>
#include <zlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are stored as they are in memory");

static const char METADATA[] = "__metadata__", CHECKSUM[] = "traind_checksum";
enum { LENGTH_BYTES = 8 };

#define DEFINE_READER(name, type)                    \
    static double read_##name(const char *element) { \
        type value;                                  \
        memcpy(&value, element, sizeof value);       \
        return (double)value;                        \
    }
DEFINE_READER(float32, float)
DEFINE_READER(float64, double)
DEFINE_READER(int64, int64_t)
DEFINE_READER(int32, int32_t)
DEFINE_READER(int16, int16_t)
DEFINE_READER(int8, int8_t)
DEFINE_READER(uint64, uint64_t)
DEFINE_READER(uint32, uint32_t)
DEFINE_READER(uint16, uint16_t)
DEFINE_READER(uint8, uint8_t)

static double read_bfloat16(const char *element) {
    return read_float32((char[]){0, 0, element[0], element[1]});
}

static double read_float16(const char *element) {
    int bits = (int)read_uint16(element), exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

static const TensorType TYPES[] = {
    {"F32", "float32", 4, read_float32}, {"F64", "float64", 8, read_float64},    {"I64", "int64", 8, read_int64},
    {"F16", "float16", 2, read_float16}, {"BF16", "bfloat16", 2, read_bfloat16}, {"I32", "int32", 4, read_int32},
    {"I16", "int16", 2, read_int16},     {"I8", "int8", 1, read_int8},           {"U64", "uint64", 8, read_uint64},
    {"U32", "uint32", 4, read_uint32},   {"U16", "uint16", 2, read_uint16},      {"U8", "uint8", 1, read_uint8},
    {"BOOL", "bool", 1, read_uint8},
};
const TensorType *const TENSOR_FLOAT32 = &TYPES[0], *const TENSOR_FLOAT64 = &TYPES[1], *const TENSOR_INT64 = &TYPES[2];
const TensorType *const TENSOR_INT32 = &TYPES[5], *const TENSOR_INT16 = &TYPES[6], *const TENSOR_UINT8 = &TYPES[11];

int64_t tensor_bytes(const Tensor *tensor) {
    return size_multiply(shape_count(tensor->shape), tensor->type->bytes);
}

static uLong crc_of_text(uLong crc, const char *text) {
    return crc32_z(crc, (const Bytef *)text, strlen(text) + 1);
}

/* The sum of each entry's CRC-32, so that it survives another library's saving them in another order. Stored files
 * depend on every byte of it, the spelling of a shape too; see docs/releases.md. */
static NumberText checksum_of(const json_t *metadata, const Tensor *tensors, int count) {
    uLong sum = 0;
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)metadata, key, value)
        if (!text_equals(key, CHECKSUM)) sum += crc_of_text(crc_of_text(0, key), json_string_value(value));
    for (const Tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        uLong crc =
            crc_of_text(crc_of_text(crc_of_text(0, tensor->name), tensor->type->code), shape_text(tensor->shape).text);
        sum += tensor_bytes(tensor) ? crc32_z(crc, (const Bytef *)tensor->bytes, (size_t)tensor_bytes(tensor)) : crc;
    }
    NumberText checksum;
    snprintf(checksum.text, sizeof checksum.text, "%08x", (uint32_t)sum);
    return checksum;
}

static bool refuse(Error *error, const char *name, const char *cause) {
    return error_set(error, ERROR_INVALID, "invalid_safetensors", "not a valid safetensors file: %s%.200s%s%s",
                     name ? "\"" : "", name ? name : "", name ? "\" " : "", cause);
}

static bool read_entry(Tensor *tensor, const char *name, const json_t *entry, const char *data, int64_t data_length,
                       Error *error) {
    *tensor = (Tensor){.name = name};
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (text_equals(TYPES[i].code, json_text_at(entry, "dtype"))) tensor->type = &TYPES[i];
    if (!tensor->type) return refuse(error, name, "has a dtype that we do not read");
    if (!shape_from_json(json_object_get(entry, "shape"), &tensor->shape))
        return refuse(error, name, "has no shape of up to 6 sizes");
    json_int_t begin, end;
    if (json_unpack((json_t *)entry, "{s:[I, I!]}", "data_offsets", &begin, &end) != 0 || begin < 0 || end < begin)
        return refuse(error, name, "has no valid data_offsets");
    if (end > data_length) return refuse(error, name, "runs past the end of the file");
    if (end - begin != tensor_bytes(tensor)) return refuse(error, name, "has a shape that does not match its bytes");
    tensor->bytes = data + begin;
    return true;
}

static int compare_places(const void *left, const void *right) {
    const Tensor *a = left, *b = right;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? 1 : -1;
    return (tensor_bytes(a) > 0) - (tensor_bytes(b) > 0);
}

static bool read_tensors(TensorFile *file, const char *data, Error *error) {
    const char *end = file->mapping.bytes + file->mapping.length, *name;
    json_t *entry;
    file->tensors = memory_alloc(json_object_size(file->header), sizeof *file->tensors);
    json_object_foreach (file->header, name, entry)
        if (!text_equals(name, METADATA) &&
            !read_entry(&file->tensors[file->count++], name, entry, data, end - data, error))
            return false;
    qsort(file->tensors, (size_t)file->count, sizeof *file->tensors, compare_places);
    for (int i = 0; i < file->count; data += tensor_bytes(&file->tensors[i++]))
        if (file->tensors[i].bytes != data)
            return refuse(error, file->tensors[i].name, "overlaps another tensor, or follows a gap");
    return data == end || refuse(error, NULL, "bytes are left over after the last tensor");
}

static bool read_metadata(TensorFile *file, Error *error) {
    const char *key;
    json_t *metadata = json_object_get(file->header, METADATA), *value;
    if (!metadata || json_is_null(metadata)) return true;
    if (!json_is_object(metadata)) return refuse(error, NULL, "its metadata is not an object");
    json_object_foreach (metadata, key, value)
        if (!json_is_string(value)) return refuse(error, key, "in the metadata is not a text");
    file->metadata = metadata;
    const char *checksum = json_text_at(metadata, CHECKSUM);
    file->is_verified = checksum && text_equals(checksum, checksum_of(metadata, file->tensors, file->count).text);
    return !checksum || file->is_verified ||
           refuse(error, NULL, "it is damaged or was edited: its checksum does not match");
}

#define SIGNATURE(at, bytes) at, sizeof(bytes) - 1, bytes
static const char FROM_ELSEWHERE[] =
    "save the weights as safetensors where they were trained, as PyTorch's safetensors.torch.save_file does";

/* What people send in place of a safetensors file. */
static const struct {
    size_t at, length;
    const char *bytes, *name, *cure;
} OTHER_FORMATS[] = {
    {SIGNATURE(0, "PK\3\4"), "a zip archive, as PyTorch's .pt and Keras's .keras are", FROM_ELSEWHERE},
    {SIGNATURE(0, "\x80\2"), "a Python pickle", FROM_ELSEWHERE},
    {SIGNATURE(0, "\x80\3"), "a Python pickle", FROM_ELSEWHERE},
    {SIGNATURE(0, "\x80\4"), "a Python pickle", FROM_ELSEWHERE},
    {SIGNATURE(0, "\x80\5"), "a Python pickle", FROM_ELSEWHERE},
    {SIGNATURE(0, "\x89HDF"), "an HDF5 file", FROM_ELSEWHERE},
    {SIGNATURE(0, "GGUF"), "a GGUF file", FROM_ELSEWHERE},
    {SIGNATURE(4, "TFL3"), "a TensorFlow Lite file", FROM_ELSEWHERE},
    {SIGNATURE(0, "\x1f\x8b"), "compressed with gzip", "unpack it first"},
    {SIGNATURE(0, "version https://git-lfs"), "a Git LFS pointer", "fetch the file with git lfs pull"},
};

/* ONNX has no signature. Its first field is the IR version, and the next is a text, a version, the graph or an opset.
 */
static bool starts_like_onnx(const char *bytes) {
    return bytes[0] == '\x08' && bytes[1] > 0 && bytes[1] < ' ' && bytes[2] &&
           strchr("\x12\x1a\x22\x28\x32\x3a\x42", bytes[2]);
}

/* For a file whose first eight bytes are no length of a header. They may still be one, of a file that was cut short. */
static bool refuse_start(Mapping file, Error *error) {
    if (file.length > LENGTH_BYTES && file.bytes[LENGTH_BYTES] == '{' && file.bytes[LENGTH_BYTES - 1] == '\0')
        return refuse(error, NULL, "its header runs past the end of the file");
    if (starts_like_onnx(file.bytes))
        return error_set(error, ERROR_INVALID, "invalid_safetensors",
                         "this is an ONNX file, which traind writes but does not read; upload model.safetensors, or %s",
                         FROM_ELSEWHERE);
    for (size_t i = 0; i < COUNT_OF(OTHER_FORMATS); i++)
        if (OTHER_FORMATS[i].at + OTHER_FORMATS[i].length <= (size_t)file.length &&
            memcmp(file.bytes + OTHER_FORMATS[i].at, OTHER_FORMATS[i].bytes, OTHER_FORMATS[i].length) == 0)
            return error_set(error, ERROR_INVALID, "invalid_safetensors", "this is %s, and not a safetensors file; %s",
                             OTHER_FORMATS[i].name, OTHER_FORMATS[i].cure);
    return refuse(error, NULL, "it does not start with the length of a header");
}

static bool read_mapped(TensorFile *file, Error *error) {
    uint64_t header_length = 0;
    if (file->mapping.length < LENGTH_BYTES) return refuse(error, NULL, "it is too short to have a header");
    memcpy(&header_length, file->mapping.bytes, LENGTH_BYTES);
    if (header_length > (uint64_t)file->mapping.length - LENGTH_BYTES) return refuse_start(file->mapping, error);
    if (header_length > SAFETENSORS_MOST_HEADER_BYTES) return refuse(error, NULL, "its header is longer than 32 MiB");
    file->header = json_loadb(file->mapping.bytes + LENGTH_BYTES, header_length, JSON_REJECT_DUPLICATES, NULL);
    if (!json_is_object(file->header)) return refuse(error, NULL, "its header is not a JSON object");
    return read_tensors(file, file->mapping.bytes + LENGTH_BYTES + header_length, error) && read_metadata(file, error);
}

bool safetensors_open(TensorFile *file, const char *path, Error *error) {
    *file = (TensorFile){0};
    return mapping_open(&file->mapping, path, error) && read_mapped(file, error);
}

bool safetensors_view(TensorFile *file, const char *bytes, int64_t length, Error *error) {
    *file = (TensorFile){{(char *)bytes, length}};
    bool is_read = read_mapped(file, error);
    file->mapping = (Mapping){0};
    return is_read;
}

void safetensors_close(TensorFile *file) {
    free(file->tensors);
    json_decref(file->header);
    mapping_close(&file->mapping);
    *file = (TensorFile){0};
}

static void release_file(void *file) {
    safetensors_close(file);
}

const TensorFile *safetensors_open_in(Arena *arena, const char *path, Error *error) {
    TensorFile *file = ARENA_NEW(arena, TensorFile);
    arena_defer(arena, release_file, file);
    return safetensors_open(file, path, error) ? file : NULL;
}

const Tensor *safetensors_find(const TensorFile *file, const char *name) {
    for (int i = 0; i < file->count; i++)
        if (text_equals(file->tensors[i].name, name)) return &file->tensors[i];
    return NULL;
}

/* With its length in front, and padded so that the tensors start aligned. */
static Buffer encode_header(const json_t *metadata, const Tensor *tensors, int count, Error *error) {
    json_t *checked = metadata ? json_deep_copy(metadata) : json_object();
    json_object_set_new(checked, CHECKSUM, json_string(checksum_of(metadata, tensors, count).text));
    json_auto_t *header = json_pack("{s:o}", METADATA, checked);
    json_int_t offset = 0;
    for (const Tensor *tensor = tensors; tensor < tensors + count; offset += tensor_bytes(tensor++))
        json_object_set_new(header, tensor->name,
                            json_pack("{s:s, s:o, s:[I, I]}", "dtype", tensor->type->code, "shape",
                                      shape_to_json(tensor->shape), "data_offsets", offset,
                                      offset + (json_int_t)tensor_bytes(tensor)));
    Buffer bytes = {.limit = SAFETENSORS_MOST_HEADER_BYTES};
    buffer_append(&bytes, (char[LENGTH_BYTES]){0}, LENGTH_BYTES);
    json_append(&bytes, header);
    buffer_format(&bytes, "%*s", (int)(-bytes.length % CACHE_LINE), "");
    if (bytes.overflowed)
        error_set(error, ERROR_TOO_LARGE, "too_large", "the file's header would be longer than 32 MiB");
    else
        memcpy(bytes.bytes, &(uint64_t){bytes.length - LENGTH_BYTES}, LENGTH_BYTES);
    return bytes;
}

bool safetensors_save(const char *path, const json_t *metadata, const Tensor *tensors, int count, Error *error) {
    Buffer header = encode_header(metadata, tensors, count, error);
    AtomicFile file = atomic_file_begin(path, error);
    atomic_file_write(&file, header.bytes, header.length);
    for (int i = 0; i < count; i++)
        atomic_file_write(&file, tensors[i].bytes, (size_t)tensor_bytes(&tensors[i]));
    buffer_free(&header);
    return atomic_file_commit(&file);
}

bool safetensors_write(FILE *stream, const json_t *metadata, const Tensor *tensors, int count, Error *error) {
    Buffer header = encode_header(metadata, tensors, count, error);
    if (!error_is_set(error)) fwrite(header.bytes, 1, header.length, stream);
    for (int i = 0; i < count && !error_is_set(error); i++)
        fwrite(tensors[i].bytes, 1, (size_t)tensor_bytes(&tensors[i]), stream);
    buffer_free(&header);
    return !error_is_set(error) && stream_finish(stream, error);
}
