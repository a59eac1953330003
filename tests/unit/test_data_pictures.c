/* PNG and JPEG pictures, alone and in folders of classes. */
#include "tests/unit/data_support.h"

#include <jpeglib.h>
#include <png.h>

enum { SIDE = 66 }; /* which shrinking by 4 or 8 does not divide */

static Buffer make_png(int height, int width, png_uint_32 format, const void *pixels) {
    png_image image = {
        .version = PNG_IMAGE_VERSION, .height = (png_uint_32)height, .width = (png_uint_32)width, .format = format};
    char bytes[4096];
    png_alloc_size_t length = sizeof bytes;
    assert_true(png_image_write_to_memory(&image, bytes, &length, 0, pixels, 0, NULL));
    Buffer file = {.limit = SIZE_HUGE};
    buffer_append(&file, bytes, length);
    return file;
}

static void append_png(png_structp png, png_bytep bytes, size_t length) {
    buffer_append(png_get_io_ptr(png), bytes, length);
}

typedef struct {
    unsigned char bytes[28];
} Exif;

enum { EXIF_PREFIX = 6 };

static Exif make_exif(unsigned char orientation) {
    return (Exif){
        {'E', 'x', 'i', 'f', 0, 0, 'M', 'M', 0, 42, 0, 0, 0, 8, 0, 1, 1, 0x12, 0, 3, 0, 0, 0, 1, 0, orientation}};
}

/* Grey, of 16 bits, interlaced, with a gamma of 1, and lying on its side. Its pixels count up from 0 in forties. */
static Buffer make_unusual_png(void) {
    enum { HEIGHT = 3, WIDTH = 2 };
    Buffer file = {.limit = SIZE_HUGE};
    Exif exif = make_exif(6);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, &file, append_png, NULL);
    png_set_IHDR(png, info, WIDTH, HEIGHT, 16, PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_ADAM7, 0, 0);
    png_set_gAMA(png, info, 1);
    png_set_eXIf_1(png, info, sizeof exif.bytes - EXIF_PREFIX, exif.bytes + EXIF_PREFIX);
    png_write_info(png, info);
    png_byte rows[HEIGHT][2 * WIDTH] = {{0, 0, 40, 40}, {80, 80, 120, 120}, {160, 160, 200, 200}};
    png_write_image(png, (png_bytep[]){rows[0], rows[1], rows[2]});
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    return file;
}

/* White in its top left quarter as it is stored, and black elsewhere. */
static Buffer make_jpeg(J_COLOR_SPACE colours, int channels, unsigned char orientation) {
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *bytes = NULL, row[SIDE * 4];
    Exif exif = make_exif(orientation);
    unsigned long length = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &bytes, &length);
    jpeg.image_width = jpeg.image_height = SIDE;
    jpeg.input_components = channels;
    jpeg.in_color_space = colours;
    jpeg_set_defaults(&jpeg);
    if (orientation % 2) jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif.bytes, sizeof exif.bytes);
    for (int y = 0; y < SIDE; y++) {
        for (int i = 0; i < SIDE * channels; i++)
            row[i] = y < SIDE / 2 && i < SIDE * channels / 2 ? 255 : 0;
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    Buffer file = {.limit = SIZE_HUGE};
    buffer_append(&file, bytes, length);
    free(bytes);
    return file;
}

static void test_colour_modes_of_png(void **state) {
    (void)state;
    data_check_and_free(make_png(1, 2, PNG_FORMAT_GRAY, "\7\xF0"), (DataCase){.table = "['image'], [[[[7], [240]]]]"});
    data_check_and_free(make_png(1, 1, PNG_FORMAT_RGB, "\1\2\3"), (DataCase){.table = "['image'], [[[[1, 2, 3]]]]"});
    data_check_and_free(make_png(1, 2, PNG_FORMAT_RGBA, "\1\2\3\xFF\1\2\3\0"),
                        (DataCase){.table = "['image'], [[[[1, 2, 3], [255, 255, 255]]]]"});
    data_check_and_free(make_png(1, 1, PNG_FORMAT_GA, "\0\x80"), (DataCase){.table = "['image'], [[[[127]]]]"});
    data_check_and_free(make_unusual_png(),
                        (DataCase){.table = "['image'], [[[[160], [80], [0]], [[200], [120], [40]]]]"});
}

/* One bit a pixel, interlaced and lying on its side. As it is stored, its left half is white. */
static Buffer make_halved_png(int side) {
    Buffer file = {.limit = SIZE_HUGE};
    Exif exif = make_exif(6);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, &file, append_png, NULL);
    png_set_IHDR(png, info, (png_uint_32)side, (png_uint_32)side, 1, PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_ADAM7, 0, 0);
    png_set_eXIf_1(png, info, sizeof exif.bytes - EXIF_PREFIX, exif.bytes + EXIF_PREFIX);
    png_write_info(png, info);
    png_byte row[1024] = {0};
    memset(row, 0xFF, (size_t)side / 16);
    for (int rows = png_set_interlace_handling(png) * side; rows > 0; rows--)
        png_write_row(png, row);
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    return file;
}

static void test_a_huge_png_is_resized_as_a_small_one_is(void **state) {
    (void)state;
    DataCase expected = {.options = "{'image_size': '4,1'}", .table = "['image'], [[[[255]], [[223]], [[32]], [[0]]]]"};
    data_check_and_free(make_halved_png(256), expected);
    data_check_and_free(make_halved_png(4112), expected);
}

static void test_a_small_progressive_jpeg_cannot_ask_for_much_memory(void **state) {
    (void)state;
    Buffer file = make_jpeg(JCS_RGB, 3, 1);
    char *frame = memmem(file.bytes, file.length, "\xFF\xC2", 2);
    frame[5] = frame[7] = 0x24; /* the high bytes of its height and width */
    data_check_and_free(file, (DataCase){.error = "save it as a baseline JPEG"});
}

static void test_resizing(void **state) {
    (void)state;
    data_check_and_free(make_png(2, 2, PNG_FORMAT_GRAY, "\0\x64\x64\xC8"),
                        (DataCase){.options = "{'image_size': '1,1'}", .table = "['image'], [[[[100]]]]"});
    data_check_and_free(
        make_png(1, 2, PNG_FORMAT_GRAY, "\0\x64"),
        (DataCase){.options = "{'image_size': '1,4'}", .table = "['image'], [[[[0], [25], [75], [100]]]]"});
    data_check_and_free(make_png(1, 1, PNG_FORMAT_GRAY, "\0"),
                        (DataCase){.options = "{'image_size': '0,4'}", .error = "image_size"});
    data_check_bytes(SPAN("[{\"t\": [[1]]}]"), (DataCase){.options = "{'image_size': '4'}", .warning = "is ignored"});
    Buffer wide = make_png(100, 200, PNG_FORMAT_GRAY, (uint8_t[100 * 200]){0});
    Dataset *dataset = data_must_read(buffer_span(&wide), NULL, NULL);
    assert_string_equal(shape_text(dataset->columns[0].shape).text, "[32, 64, 1]");
    dataset_close(dataset);
    buffer_free(&wide);
}

static void test_a_jpeg_is_turned_upright_in_any_colours(void **state) {
    (void)state;
    static const int WHITE_QUARTER[] = {0, 0, 1, 3, 2, 0, 1, 3, 2}; /* by orientation, in reading order */
    static const J_COLOR_SPACE COLOURS[] = {JCS_GRAYSCALE, JCS_RGB, JCS_CMYK};
    static const int CHANNELS[] = {1, 3, 4};
    for (unsigned char orientation = 1; orientation <= 8; orientation++) {
        Buffer file = make_jpeg(COLOURS[orientation % 3], CHANNELS[orientation % 3], orientation);
        Dataset *dataset = data_must_read(buffer_span(&file), "{'image_size': '2,2'}", NULL);
        const Column *image = dataset->columns;
        for (int quarter = 0; quarter < 4; quarter++)
            assert_int_equal(((const uint8_t *)image->elements)[quarter * shape_last(image->shape)] > 128,
                             quarter == WHITE_QUARTER[orientation]);
        dataset_close(dataset);
        file.length -= 8;
        data_check_and_free(file, (DataCase){.error = "JPEG picture is damaged"});
    }
}

/* The edge of the white quarter runs through the middle of the middle pixel. */
static void test_a_jpeg_that_shrinks_while_it_is_decoded_does_not_shift(void **state) {
    (void)state;
    for (unsigned char orientation = 1; orientation <= 8; orientation++) {
        Buffer file = make_jpeg(JCS_GRAYSCALE, 1, orientation);
        Dataset *dataset = data_must_read(buffer_span(&file), "{'image_size': '3,3'}", NULL);
        assert_in_range(((const uint8_t *)dataset->columns->elements)[4], 58, 70);
        dataset_close(dataset);
        buffer_free(&file);
    }
}

static void test_a_picture_past_the_limit_is_refused_by_its_header(void **state) {
    (void)state;
    Buffer file = make_jpeg(JCS_GRAYSCALE, 1, 2);
    char *frame = memmem(file.bytes, file.length, "\xFF\xC0", 2);
    assert_non_null(frame);
    memset(frame + 5, 0x30, 4);
    data_check_and_free(file, (DataCase){.error = "12336 by 12336 pixels, more than the limit"});
}

static void test_folders_of_classes(void **state) {
    (void)state;
    Buffer grey = make_png(2, 2, PNG_FORMAT_GRAY, "\11\11\11\11"), red = make_png(1, 1, PNG_FORMAT_RGB, "\xFF\0\0");
    DataMember members[] = {{"pets/NA/a.png", buffer_span(&grey)},
                            {"pets/7/b.PNG", buffer_span(&red)},
                            {"pets/7/.c.png", SPAN("hidden")},
                            {"pets/notes.txt", SPAN("x")},
                            {"pets/7/d.png", span_first(buffer_span(&red), 40)},
                            {0}};
    for (Packing packing = PACK_ZIP; packing <= PACK_TAR_GZIP; packing++)
        data_check_and_free(data_pack(packing, members),
                            (DataCase){.table = "['image', 'label'], [[[[9, 9, 9]]], 'NA'], [[[[255, 0, 0]]], '7']",
                                       .warning = "pets/7/d.png: the PNG picture is damaged"});

    Buffer training = data_pack(PACK_ZIP, members),
           sent = data_pack(PACK_ZIP, (DataMember[]){{"new.png", buffer_span(&grey)}, {0}});
    json_auto_t *schema = data_schema(buffer_span(&training), "{'image_size': '1,2'}");
    data_check_result(data_must_read(buffer_span(&sent), NULL, schema), NULL,
                      (DataCase){.table = "['image', 'file'], [[[[9, 9, 9], [9, 9, 9]]], 'new.png']"});
    Error error = {0};
    data_check_result(data_read(buffer_span(&training), NULL, schema, &error), &error, (DataCase){.error = "d.png"});
    buffer_free(&sent);
    buffer_free(&training);
    buffer_free(&grey);
    buffer_free(&red);
}

static void check_labels(const char *first, const char *second, DataCase expected) {
    Buffer dot = make_png(1, 1, PNG_FORMAT_GRAY, "\1");
    DataMember members[] = {{first, buffer_span(&dot)}, {second, buffer_span(&dot)}, {"Icon\r", SPAN("")}, {0}};
    data_check_and_free(data_pack(PACK_TAR_GZIP, members), expected);
    buffer_free(&dot);
}

static void test_the_names_of_folders(void **state) {
    (void)state;
    const char *bear = "['image', 'label'], [[[[1]]], 'Bär']";
    check_labels(
        "B\x84r/1.png", "B\x94r/1.png",
        (DataCase){.table = "['image', 'label'], [[[[1]]], 'Bär'], [[[[1]]], 'Bör']", .warning = "code page 437"});
    check_labels("\x94\x4C/1.png", "\x8C\xA2/1.png",
                 (DataCase){.options = "{'encoding': 'shift_jis'}",
                            .table = "['image', 'label'], [[[[1]]], '猫'], [[[[1]]], '犬']"});
    check_labels("./Ba\u0308r/1.png", "./Elk/1.png", (DataCase){.options = "{'member': 'Bär'}", .table = bear});
    check_labels("zoo/train/Bär/1.png", "zoo/test/Bär/1.png", (DataCase){.warning = "name a folder with member="});
    check_labels("zoo/train/Bär/1.png", "zoo/retrain/Elk/1.png",
                 (DataCase){.options = "{'member': 'train'}", .table = bear});
    check_labels(
        "./1.png", "./2.png",
        (DataCase){.table = "['image', 'file'], [[[[1]]], '1.png'], [[[[1]]], '2.png']", .warning = "no label"});
}

static void test_one_picture_takes_the_shape_of_training(void **state) {
    (void)state;
    Buffer red = make_png(1, 1, PNG_FORMAT_RGB, "\xFF\0\0");
    json_auto_t *schema = data_schema(SPAN("\0\0\10\3\0\0\0\1\0\0\0\1\0\0\0\2\1\2"), NULL);
    data_check_result(data_must_read(buffer_span(&red), NULL, schema), NULL,
                      (DataCase){.table = "['data'], [[[76, 76]]]"});
    data_check_bytes(buffer_span(&red), (DataCase){.training = "[{\"t\": [[0.5]]}]", .warning = "from 0 to 255"});
    data_check_bytes(buffer_span(&red), (DataCase){.training = "[{\"t\": [1, 2]}]", .error = "no picture has"});
    data_check_and_free(red, (DataCase){.training = "a\n1\n", .error = "does not take one picture"});
}

static void test_a_model_of_release_1_gets_pictures_as_it_did(void **state) {
    (void)state;
    Buffer deep = make_png(1, 1, PNG_FORMAT_LINEAR_Y, &(uint16_t){1000});
    Buffer file = data_pack(PACK_ZIP, (DataMember[]){{"cat/2023/1.png", buffer_span(&deep)}, {0}});
    json_auto_t *schema = data_json("[{'name': 'image', 'type': 'tensor', 'shape': [1, 1, 1], 'element': 'uint8'}]");
    data_check_result(data_must_read(buffer_span(&file), NULL, schema), NULL,
                      (DataCase){.table = "['image', 'label', 'file'], [[[[4]]], '2023', 'cat/2023/1.png']",
                                 .warning = "nearly black"});
    data_check_and_free(file, (DataCase){.table = "['image', 'label'], [[[[249]]], 'cat']", .warning = "own folder"});
    buffer_free(&deep);
}

static void test_a_table_among_pictures(void **state) {
    (void)state;
    Buffer grey = make_png(1, 1, PNG_FORMAT_GRAY, "\11");
    DataMember members[] = {
        {"a/1.png", buffer_span(&grey)}, {"labels.csv", SPAN("n\n1\n")}, {"b/2.png", buffer_span(&grey)}, {0}};
    data_check_and_free(data_pack(PACK_ZIP, (DataMember[]){{"a/1.gif", SPAN("GIF89a")}, {0}}),
                        (DataCase){.error = "a/1.gif: the picture is not PNG, JPEG,"});
    data_check_and_free(data_pack(PACK_ZIP, members), (DataCase){.warning = "\"labels.csv\", are left out"});
    data_check_and_free(data_pack(PACK_ZIP, members),
                        (DataCase){.options = "{'member': 'labels.csv'}", .table = "['n'], [1]"});
    buffer_free(&grey);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_colour_modes_of_png),
        cmocka_unit_test(test_resizing),
        cmocka_unit_test(test_a_huge_png_is_resized_as_a_small_one_is),
        cmocka_unit_test(test_a_small_progressive_jpeg_cannot_ask_for_much_memory),
        cmocka_unit_test(test_a_jpeg_is_turned_upright_in_any_colours),
        cmocka_unit_test(test_a_jpeg_that_shrinks_while_it_is_decoded_does_not_shift),
        cmocka_unit_test(test_a_picture_past_the_limit_is_refused_by_its_header),
        cmocka_unit_test(test_folders_of_classes),
        cmocka_unit_test(test_the_names_of_folders),
        cmocka_unit_test(test_one_picture_takes_the_shape_of_training),
        cmocka_unit_test(test_a_model_of_release_1_gets_pictures_as_it_did),
        cmocka_unit_test(test_a_table_among_pictures),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
