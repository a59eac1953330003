/* The quick decoders of JPEG and PNG, shrinking while decoding, and archives that are read on several threads. */
#include "tests/unit/data_support.h"

#include "engine/data/formats/jpeg_huffman.h"
#include "engine/data/formats/png_pixels.h"

#include <jpeglib.h>
#include <png.h>

enum { HEIGHT = 203, WIDTH = 261 };

typedef struct {
    int quality, channels, luma_sampling[2];
    unsigned restart_interval;
    bool has_own_tables;
} JpegStyle;

/* Smooth on the left and ever noisier to the right, so that it has empty blocks and full ones. */
static Buffer make_photograph(JpegStyle style, uint32_t seed) {
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *bytes = NULL, row[WIDTH * 3];
    unsigned long length = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &bytes, &length);
    jpeg.image_height = HEIGHT;
    jpeg.image_width = WIDTH;
    jpeg.input_components = style.channels;
    jpeg.in_color_space = style.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, style.quality, TRUE);
    jpeg.comp_info[0].h_samp_factor = style.luma_sampling[0];
    jpeg.comp_info[0].v_samp_factor = style.luma_sampling[1];
    jpeg.restart_interval = style.restart_interval;
    jpeg.optimize_coding = style.has_own_tables;
    jpeg_start_compress(&jpeg, TRUE);
    for (int y = 0; y < HEIGHT; y++) {
        for (int i = 0; i < WIDTH * style.channels; i++) {
            seed = seed * 1664525 + 1013904223;
            row[i] = (unsigned char)(y + (int)(seed >> 24) * i / (WIDTH * style.channels));
        }
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    Buffer file = {.limit = SIZE_HUGE};
    buffer_append(&file, bytes, length);
    free(bytes);
    return file;
}

static const JpegStyle USUAL = {85, 3, {2, 2}};

static Buffer decode(const Buffer *file, unsigned divisor, bool is_hurried) {
    SCOPED_ARENA arena = {0};
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, (const unsigned char *)file->bytes, file->length);
    jpeg_read_header(&jpeg, TRUE);
    jpeg.scale_denom = divisor;
    jpeg_start_decompress(&jpeg);
    const void *own_decoder = jpeg.entropy;
    if (is_hurried) jpeg_huffman_install(&jpeg, &arena);
    assert_int_equal(jpeg.entropy != own_decoder, is_hurried);
    Buffer pixels = {.limit = SIZE_HUGE};
    for (unsigned char row[WIDTH * 3]; jpeg.output_scanline < jpeg.output_height;) {
        assert_int_equal(jpeg_read_scanlines(&jpeg, &(JSAMPROW){row}, 1), 1);
        buffer_append(&pixels, row, (size_t)jpeg.output_width * (size_t)jpeg.output_components);
    }
    jpeg_destroy_decompress(&jpeg);
    return pixels;
}

static void test_the_quick_decoder_gives_the_pixels_of_libjpeg(void **state) {
    (void)state;
    static const JpegStyle STYLES[] = {{85, 3, {2, 2}},    {100, 3, {1, 1}},          {100, 3, {2, 2}, 0, true},
                                       {60, 3, {2, 1}, 1}, {95, 3, {1, 2}, 17, true}, {90, 1, {1, 1}},
                                       {100, 1, {2, 2}, 5}};
    for (size_t i = 0; i < COUNT_OF(STYLES); i++) {
        SCOPED_BUFFER file = make_photograph(STYLES[i], 1);
        for (unsigned divisor = 1; divisor <= 8; divisor *= 2) {
            SCOPED_BUFFER got = decode(&file, divisor, true), wanted = decode(&file, divisor, false);
            assert_memory_equal(got.bytes, wanted.bytes, wanted.length);
        }
    }
}

static void append_png(png_structp png, png_bytep bytes, size_t length) {
    buffer_append(png_get_io_ptr(png), bytes, length);
}

static Buffer make_png(const uint8_t *pixels, int height, int width, int channels, int filters) {
    static const int TYPES[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
    Buffer file = {.limit = SIZE_HUGE};
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, &file, append_png, NULL);
    png_set_IHDR(png, info, (png_uint_32)width, (png_uint_32)height, 8, TYPES[channels - 1], PNG_INTERLACE_NONE, 0, 0);
    png_set_filter(png, 0, filters);
    png_set_compression_buffer_size(png, 100);
    png_write_info(png, info);
    for (int y = 0; y < height; y++)
        png_write_row(png, pixels + (ptrdiff_t)y * width * channels);
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    return file;
}

static void test_every_filter_of_png_is_undone(void **state) {
    (void)state;
    enum { ROWS = 19, MOST_COLUMNS = 37, FIRST_DATA_CHUNK = 33 };
    static const int FILTERS[] = {PNG_FILTER_NONE, PNG_FILTER_SUB,   PNG_FILTER_UP,
                                  PNG_FILTER_AVG,  PNG_FILTER_PAETH, PNG_ALL_FILTERS};
    SCOPED_ARENA arena = {0};
    uint8_t pixels[ROWS * MOST_COLUMNS * 4];
    for (uint32_t i = 0, seed = 1; i < sizeof pixels; i++, seed = seed * 1664525 + 1013904223)
        pixels[i] = (uint8_t)(seed >> (i % 500 < 250 ? 24 : 30)); /* the small ones make ties */
    for (size_t i = 0; i < 4 * COUNT_OF(FILTERS); i++) {
        for (int width = 1, channels = (int)i % 4 + 1; width <= MOST_COLUMNS; width += width < 4 ? 1 : 11) {
            SCOPED_BUFFER file = make_png(pixels, ROWS, width, channels, FILTERS[i / 4]);
            Span chunks = span_after(buffer_span(&file), FIRST_DATA_CHUNK);
            const uint8_t *got = png_pixels_read(chunks, ROWS, width, channels, &arena);
            assert_non_null(got);
            assert_memory_equal(got, pixels, (size_t)ROWS * (size_t)width * (size_t)channels);
            file.bytes[FIRST_DATA_CHUNK + 12] ^= 1;
            data_check_bytes(buffer_span(&file), (DataCase){.error = "the PNG picture is damaged"});
        }
    }
}

static void test_damage_is_named_by_libjpeg(void **state) {
    (void)state;
    static const char OPTIONS[] = "{'image_size': '8'}";
    SCOPED_BUFFER file = make_photograph(USUAL, 1);
    size_t middle = file.length / 2;
    data_check_bytes(span_first(buffer_span(&file), (int64_t)middle),
                     (DataCase){.options = OPTIONS, .error = "Premature end"});
    memcpy(file.bytes + middle, "\0\xFF\xD9", 3);
    data_check_bytes(buffer_span(&file), (DataCase){.options = OPTIONS, .error = "premature end of data segment"});
}

/* With `is_prescaled` false, as for a model from before there was that setting. */
static Dataset *read_at(const Buffer *file, const char *options, bool is_prescaled) {
    json_auto_t *schema = data_schema(buffer_span(file), options);
    if (!is_prescaled) assert_int_equal(json_object_del(json_array_get(schema, 0), "framing"), 0);
    return data_must_read(buffer_span(file), NULL, schema);
}

static void test_only_a_model_that_learnt_so_gets_prescaled_pictures(void **state) {
    (void)state;
    enum { SAMPLES = 25 * 32 * 3 };
    SCOPED_BUFFER file = make_photograph(USUAL, 1);
    Dataset *uploaded = data_must_read(buffer_span(&file), "{'image_size': '25,32'}", NULL);
    Dataset *newer = read_at(&file, "{'image_size': '25,32'}", true),
            *older = read_at(&file, "{'image_size': '25,32'}", false);
    const uint8_t *quick = newer->columns[0].elements, *exact = older->columns[0].elements;
    assert_memory_equal(quick, uploaded->columns[0].elements, SAMPLES);
    int difference = 0;
    for (int i = 0; i < SAMPLES; i++)
        difference += abs(quick[i] - exact[i]);
    assert_in_range(difference, 1, 4 * SAMPLES);
    dataset_close(uploaded);
    dataset_close(newer);
    dataset_close(older);
}

static void test_an_archive_keeps_its_order_and_names_its_first_broken_picture(void **state) {
    (void)state;
    enum { PICTURES = 60, KINDS = 7, SAMPLES = 8 * 8 * 3 };
    static const char OPTIONS[] = "{'image_size': '8'}";
    SCOPED_ARENA arena = {0};
    Buffer files[KINDS];
    DataMember members[PICTURES + 1] = {0};
    for (int i = 0; i < PICTURES; i++) {
        if (i < KINDS) files[i] = make_photograph(USUAL, (uint32_t)i);
        members[i] = (DataMember){arena_format(&arena, "%d/%d.jpg", i % 2, i), buffer_span(&files[i % KINDS])};
    }
    SCOPED_BUFFER archive = data_pack(PACK_ZIP, members);
    Dataset *all = data_must_read(buffer_span(&archive), OPTIONS, NULL);
    assert_int_equal(all->rows, PICTURES);
    for (int i = 0; i < PICTURES; i++) {
        Dataset *one = data_must_read(members[i].content, OPTIONS, NULL);
        assert_memory_equal((const char *)all->columns[0].elements + (ptrdiff_t)i * SAMPLES, one->columns[0].elements,
                            SAMPLES);
        dataset_close(one);
    }
    dataset_close(all);

    json_auto_t *schema = data_schema(buffer_span(&archive), OPTIONS);
    for (int i = 31; i < PICTURES; i += 3)
        members[i].content.length /= 2;
    SCOPED_BUFFER broken = data_pack(PACK_ZIP, members);
    data_check_bytes(buffer_span(&broken),
                     (DataCase){.options = OPTIONS,
                                .warning = "10 of the pictures cannot be read and are left out, such as 1/31.jpg"});
    Error error = {0};
    data_check_result(data_read(buffer_span(&broken), NULL, schema, &error), &error, (DataCase){.error = "1/31.jpg"});
    for (int i = 0; i < KINDS; i++)
        buffer_free(&files[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_quick_decoder_gives_the_pixels_of_libjpeg),
        cmocka_unit_test(test_every_filter_of_png_is_undone),
        cmocka_unit_test(test_damage_is_named_by_libjpeg),
        cmocka_unit_test(test_only_a_model_that_learnt_so_gets_prescaled_pictures),
        cmocka_unit_test(test_an_archive_keeps_its_order_and_names_its_first_broken_picture),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
