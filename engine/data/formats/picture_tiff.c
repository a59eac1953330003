/* libtiff's RGBA interface reads nearly every layout, but keeps only the high byte of a sample. So deep samples are
 * taken from the strips or tiles themselves. */
#include "engine/base/memory.h"
#include "engine/data/formats/library.h"
#include "engine/data/formats/picture_codecs.h"

#include <stdio.h>
#include <tiffio.h>

// clang-format off
#define TIFF_FUNCTIONS(X)                                                                                    \
    X(TIFFOpenOptionsAlloc) X(TIFFOpenOptionsFree) X(TIFFOpenOptionsSetMaxSingleMemAlloc)                    \
    X(TIFFOpenOptionsSetErrorHandlerExtR) X(TIFFOpenOptionsSetWarningHandlerExtR) X(TIFFClientOpenExt)       \
    X(TIFFClose) X(TIFFGetFieldDefaulted) X(TIFFLastDirectory) X(TIFFIsTiled) X(TIFFReadEncodedStrip)        \
    X(TIFFReadEncodedTile) X(TIFFRGBAImageBegin) X(TIFFRGBAImageGet) X(TIFFRGBAImageEnd)
// clang-format on

LIBRARY_DEFINE(libtiff, tiff, "libtiff.so.6", TIFF_FUNCTIONS, NULL);

typedef struct {
    Span bytes;
    int64_t position;
    TIFF *file;
    char complaint[1024]; /* libtiff's first; it also complains of faults that it gets over */
    Error *error;
    uint16_t bits, samples, sample_format, photometric;
    bool is_planar, has_alpha, is_premultiplied;
} Decoder;

static tmsize_t on_read(thandle_t context, void *bytes, tmsize_t length) {
    Decoder *decoder = context;
    Span step = span_first(span_after(decoder->bytes, decoder->position), length);
    memcpy(bytes, step.bytes, (size_t)step.length);
    decoder->position += step.length;
    return step.length;
}

static toff_t on_seek(thandle_t context, toff_t offset, int whence) {
    Decoder *decoder = context;
    if (whence != SEEK_SET) offset += (toff_t)(whence == SEEK_CUR ? decoder->position : decoder->bytes.length);
    if (offset > (toff_t)decoder->bytes.length) return (toff_t)-1;
    decoder->position = (int64_t)offset;
    return offset;
}

static toff_t on_size(thandle_t context) {
    return (toff_t)((Decoder *)context)->bytes.length;
}

static int on_close(thandle_t context) {
    (void)context;
    return 0;
}

__attribute__((format(printf, 4, 0))) static int on_error(TIFF *file, void *context, const char *module,
                                                          const char *format, va_list arguments) {
    (void)file, (void)module;
    Decoder *decoder = context;
    if (decoder && !decoder->complaint[0]) vsnprintf(decoder->complaint, sizeof decoder->complaint, format, arguments);
    return true;
}

static bool refuse(const Decoder *decoder) {
    return picture_refuse_damage(decoder->error, "TIFF",
                                 decoder->complaint[0] ? decoder->complaint : "it has been cut short");
}

static bool refuse_kind(const Decoder *decoder, const char *kind, const char *cure) {
    return error_set(decoder->error, ERROR_INVALID, "unsupported_format", "the TIFF picture %s, which is not read; %s",
                     kind, cure);
}

static bool open_file(Decoder *decoder) {
    TIFFOpenOptions *options = tiff.TIFFOpenOptionsAlloc();
    tiff.TIFFOpenOptionsSetMaxSingleMemAlloc(options, picture_memory_limit(decoder->bytes));
    tiff.TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, decoder);
    tiff.TIFFOpenOptionsSetWarningHandlerExtR(options, on_error, NULL);
    /* It wants a function for writing too, and never calls it. */
    decoder->file = tiff.TIFFClientOpenExt("picture", "rm", decoder, on_read, on_read, on_seek, on_close, on_size, NULL,
                                           NULL, options);
    tiff.TIFFOpenOptionsFree(options);
    return decoder->file || refuse(decoder);
}

static uint16_t short_field(const Decoder *decoder, uint32_t tag) {
    uint16_t value = 0;
    tiff.TIFFGetFieldDefaulted(decoder->file, tag, &value);
    return value;
}

static int long_field(const Decoder *decoder, uint32_t tag) {
    uint32_t value = 0;
    tiff.TIFFGetFieldDefaulted(decoder->file, tag, &value);
    return (int)size_min(value, INT32_MAX);
}

static void read_layout(Decoder *decoder) {
    uint16_t extra_count = 0, *extras = NULL;
    tiff.TIFFGetFieldDefaulted(decoder->file, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    decoder->is_premultiplied = extra_count > 0 && extras[0] == EXTRASAMPLE_ASSOCALPHA;
    decoder->has_alpha = extra_count > 0 && extras[0] != EXTRASAMPLE_UNSPECIFIED;
    decoder->bits = short_field(decoder, TIFFTAG_BITSPERSAMPLE);
    decoder->samples = short_field(decoder, TIFFTAG_SAMPLESPERPIXEL);
    decoder->sample_format = short_field(decoder, TIFFTAG_SAMPLEFORMAT);
    decoder->photometric = short_field(decoder, TIFFTAG_PHOTOMETRIC);
    decoder->is_planar = short_field(decoder, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
}

static bool read_header(Decoder *decoder, StoredPicture *picture) {
    read_layout(decoder);
    bool is_grey = decoder->photometric <= PHOTOMETRIC_MINISBLACK,
         is_float = decoder->sample_format == SAMPLEFORMAT_IEEEFP;
    int channels = is_grey ? 1 : 3, orientation = short_field(decoder, TIFFTAG_ORIENTATION);
    if (orientation >= ORIENTATION_TOPLEFT && orientation <= ORIENTATION_LEFTBOT) picture->orientation = orientation;
    picture->is_deep = decoder->bits > 8 && (is_grey || decoder->photometric == PHOTOMETRIC_RGB);
    picture->has_more_frames = !tiff.TIFFLastDirectory(decoder->file);
    if (long_field(decoder, TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE)
        return refuse_kind(decoder, "starts with a thumbnail, as a camera's raw file does", "export it as JPEG or PNG");
    if (decoder->sample_format == SAMPLEFORMAT_INT || (is_float ? decoder->bits != 32 : decoder->bits > 16))
        return refuse_kind(decoder, "has signed samples or very wide ones", "save its arrays as .npy");
    if (is_grey && decoder->samples > 1 + decoder->has_alpha)
        return refuse_kind(decoder, "has several bands that are not colours", "save its arrays as .npy");
    if (picture->is_deep && decoder->samples < channels + decoder->has_alpha)
        return picture_refuse_damage(decoder->error, "TIFF", "it has too few samples for its colours");
    return picture_set_size(picture, long_field(decoder, TIFFTAG_IMAGELENGTH), long_field(decoder, TIFFTAG_IMAGEWIDTH),
                            channels, decoder->error);
}

/* In place. libtiff has multiplied the colours by alpha, but leaves grey as it is stored. */
static void unpack_raster(const Decoder *decoder, const uint32_t *raster, StoredPicture *picture) {
    bool is_premultiplied = picture->channels == 3 || decoder->is_premultiplied;
    uint8_t *level = picture->pixels;
    for (int64_t i = 0; i < (int64_t)picture->height * picture->width; i++) {
        uint32_t pixel = raster[i];
        int colour[] = {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)},
            alpha = decoder->has_alpha ? TIFFGetA(pixel) : UINT8_MAX;
        for (int channel = 0; channel < picture->channels; channel++)
            *level++ = picture_blend_with_white(colour[channel], alpha, is_premultiplied);
    }
}

static bool read_shallow(Decoder *decoder, StoredPicture *picture) {
    uint32_t *raster =
        arena_try_alloc(&picture->arena, (int64_t)picture->height * picture->width, sizeof *raster, decoder->error);
    TIFFRGBAImage image;
    if (!raster) return false;
    if (!tiff.TIFFRGBAImageBegin(&image, decoder->file, true, decoder->complaint)) return refuse(decoder);
    image.req_orientation = image.orientation; /* it can mirror a picture, but not turn it */
    bool is_read = tiff.TIFFRGBAImageGet(&image, raster, image.width, image.height);
    tiff.TIFFRGBAImageEnd(&image);
    picture->pixels = (uint8_t *)raster;
    if (is_read) unpack_raster(decoder, raster, picture);
    return is_read || refuse(decoder);
}

/* A strip or a tile, of one plane or of all samples. */
typedef struct {
    int top, left, height, width;
    int plane, samples;
    int64_t row_bytes;
    uint8_t *bytes;
} Block;

/* libtiff gives whole words in this machine's byte order. Others are packed, with the high bit first. */
static double sample_at(const Decoder *decoder, const uint8_t *row, int64_t index) {
    if (decoder->bits == 32) return ((const float *)row)[index];
    if (decoder->bits == 16) return ((const uint16_t *)row)[index];
    int sample = 0;
    for (int64_t bit = index * decoder->bits; bit < (index + 1) * decoder->bits; bit++)
        sample = sample << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    return sample;
}

/* The picture's pixels have room for alpha. */
static void place_block(const Decoder *decoder, const Block *block, StoredPicture *picture) {
    int channels = picture->channels,
        count = (int)size_min(block->samples, channels + decoder->has_alpha - block->plane);
    double opaque = decoder->bits == 32 ? 1 : (1 << decoder->bits) - 1;
    for (int64_t y = 0; y < size_min(block->height, picture->height - block->top); y++) {
        for (int64_t x = 0; x < size_min(block->width, picture->width - block->left); x++) {
            uint8_t *pixel = picture->pixels +
                             ((block->top + y) * picture->width + block->left + x) * (channels + decoder->has_alpha);
            for (int i = 0, channel = block->plane; i < count; i++, channel++) {
                double sample = sample_at(decoder, block->bytes + y * block->row_bytes, x * block->samples + i);
                pixel[channel] = channel < channels ? picture_level_of(picture, sample) : picture_scale(sample, opaque);
                if (channel < channels && decoder->photometric == PHOTOMETRIC_MINISWHITE) pixel[channel] ^= UINT8_MAX;
            }
        }
    }
}

static bool read_block(Decoder *decoder, uint32_t index, const Block *block, int64_t rows) {
    int64_t length = rows * block->row_bytes;
    if (tiff.TIFFIsTiled(decoder->file))
        return tiff.TIFFReadEncodedTile(decoder->file, index, block->bytes, length) == length;
    return tiff.TIFFReadEncodedStrip(decoder->file, index, block->bytes, length) == length;
}

static bool read_deep(Decoder *decoder, StoredPicture *picture) {
    bool is_tiled = tiff.TIFFIsTiled(decoder->file);
    int kept = picture->channels + decoder->has_alpha;
    Block block = {.height = (int)size_min(long_field(decoder, is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP),
                                           picture->height),
                   .width = is_tiled ? long_field(decoder, TIFFTAG_TILEWIDTH) : picture->width,
                   .samples = decoder->is_planar ? 1 : decoder->samples};
    block.row_bytes = size_divide_up((int64_t)block.width * block.samples * decoder->bits, 8);
    int64_t block_bytes = size_multiply(block.row_bytes, block.height);
    if (block_bytes < 1 || block_bytes > picture_memory_limit(decoder->bytes))
        return picture_refuse_damage(decoder->error, "TIFF",
                                     "its strips or tiles are empty, or too large for its bytes");
    block.bytes = arena_try_alloc(&picture->arena, block_bytes, 1, decoder->error);
    picture->pixels =
        arena_try_alloc(&picture->arena, (int64_t)picture->height * picture->width, (size_t)kept, decoder->error);
    if (!block.bytes || !picture->pixels) return false;
    int64_t down = size_divide_up(picture->height, block.height), across = size_divide_up(picture->width, block.width);
    for (int64_t index = 0; index < (decoder->is_planar ? kept : 1) * down * across; index++) {
        block.plane = (int)(index / across / down);
        block.top = (int)(index / across % down * block.height);
        block.left = (int)(index % across * block.width);
        if (!read_block(decoder, (uint32_t)index, &block, size_min(block.height, picture->height - block.top)))
            return refuse(decoder);
        place_block(decoder, &block, picture);
    }
    if (decoder->has_alpha) picture_put_on_white(picture, decoder->is_premultiplied);
    return true;
}

bool picture_read_tiff(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error) {
    Decoder decoder = {bytes, .error = error};
    if (!library_load(&libtiff, error) || !open_file(&decoder)) return false;
    bool is_read = read_header(&decoder, picture) && (!wanted || picture_check_memory(picture, bytes, error));
    decoder.complaint[0] = '\0';
    if (is_read && wanted) is_read = picture->is_deep ? read_deep(&decoder, picture) : read_shallow(&decoder, picture);
    tiff.TIFFClose(decoder.file);
    return is_read;
}
