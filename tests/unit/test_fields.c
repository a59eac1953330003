/* Field tables: decoding, the pointers and words of mistakes, and the JSON Schema. */
#include "engine/engine.h"
#include "engine/job/resolved.h"
#include "tests/unit/assert_json.h"

typedef struct {
    const Variant *type;
    double radius;
    int64_t sides;
} Figure;

typedef struct {
    OptionalInteger points;
    OptionalChoice word;
} Size;

typedef struct {
    const char *name;
    OptionalFlag filled;
    double share;
    OptionalChoice colour;
    IntegerList digits;
    MAP_OF(int64_t) marks;
    Size size;
    const Figure *shape;
    json_t *note;
} Drawing;

static const Variant *shape_at(int index) {
    static const Field CIRCLE[] = {{FIELD(Figure, radius), "1", POSITIVE}, {0}};
    static const Field POLYGON[] = {{FIELD(Figure, sides), REQUIRED, BETWEEN(3, 9)}, {0}};
    static const Variant SHAPES[] = {{"circle", CIRCLE}, {"polygon", POLYGON}};
    return index < (int)COUNT_OF(SHAPES) ? &SHAPES[index] : NULL;
}

static const Field SHARED[] = {{FIELD(Drawing, share), "0.5", "A share.", FRACTION}, {0}};
static const Field DIGIT[] = {{ITEM(int64_t), BETWEEN(0, 9)}, {0}};

static const Field DRAWING = {
    SECTION_ITEM(Drawing),
    .fields = TABLE({FIELD(Drawing, name), BETWEEN(1, 4)}, {FIELD(Drawing, filled)}, INCLUDE(SHARED),
                    {FIELD(Drawing, colour), CHOICES("red", "green")},
                    {LIST(Drawing, digits), BETWEEN(1, 3), .fields = DIGIT}, {MAP(Drawing, marks), .fields = DIGIT},
                    {EITHER(Drawing, size),
                     .fields = TABLE({FIELD(Size, points), BETWEEN(1, 5)}, {FIELD(Size, word), CHOICES("full")})},
                    {VARIANT(Drawing, shape), .variants = shape_at, .tag = "type", .default_variant = "circle"},
                    {FIELD(Drawing, note)}),
};

/* Into the struct, and back. */
static json_t *round_trip(const json_t *given, json_t *mistakes) {
    Arena arena = {0};
    json_t *encoded = field_encode(&DRAWING, field_decode(&DRAWING, given, "", &arena, mistakes));
    arena_free(&arena);
    return encoded;
}

static json_t *decode(const char *text, json_t *mistakes) {
    json_auto_t *given = data_json(text);
    return round_trip(given, mistakes);
}

static void test_each_value_lands_in_its_member(void **state) {
    (void)state;
    json_auto_t *mistakes = json_array();
    json_auto_t *given = data_json("{'name': 'ok', 'colour': 'green', 'digits': [4, 2], 'marks': {'b': 1, 'a': 2}, "
                                   "'size': 3, 'shape': {'type': 'polygon', 'sides': 5}}");
    Arena arena = {0};
    const Drawing *drawing = field_decode(&DRAWING, given, "", &arena, mistakes);
    assert_string_equal(drawing->name, "ok");
    assert_true(!drawing->filled.is_set && drawing->share == 0.5 && drawing->colour.value == 1);
    assert_true(drawing->digits.count == 2 && drawing->digits.items[1] == 2);
    assert_true(text_equals(key_at(drawing->marks.keys, 1), "a") && drawing->marks.items[1] == 2);
    assert_true(drawing->size.points.value == 3 && !drawing->size.word.is_set);
    assert_true(drawing->shape->type == shape_at(1) && drawing->shape->sides == 5);
    arena_free(&arena);
}

static void test_what_is_right_comes_back_in_order_with_its_defaults(void **state) {
    (void)state;
    static const char *const CASES[][2] = {
        {"{}", "{'share': 0.5}"},
        {"{'share': null, 'name': null}", "{'share': 0.5}"},
        {"{'note': [{}], 'share': 0, 'filled': false}", "{'filled': false, 'share': 0, 'note': [{}]}"},
        {"{'digits': [0, 9.0], 'marks': {'b': 1, 'a': 2}}",
         "{'share': 0.5, 'digits': [0, 9], 'marks': {'b': 1, 'a': 2}}"},
        {"{'size': 'full', 'colour': 'red'}", "{'share': 0.5, 'colour': 'red', 'size': 'full'}"},
        {"{'shape': 'circle'}", "{'share': 0.5, 'shape': {'type': 'circle', 'radius': 1}}"},
        {"{'shape': {'type': null}}", "{'share': 0.5, 'shape': {'type': 'circle', 'radius': 1}}"},
        {"{'shape': {'radius': 2}}", "{'share': 0.5, 'shape': {'type': 'circle', 'radius': 2}}"},
        {"{'shape': {'sides': 3, 'type': 'polygon'}}", "{'share': 0.5, 'shape': {'type': 'polygon', 'sides': 3}}"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        json_auto_t *mistakes = json_array(), *decoded = decode(CASES[i][0], mistakes);
        json_auto_t *again = round_trip(decoded, mistakes);
        assert_json(mistakes, "[]");
        assert_json(decoded, CASES[i][1]);
        assert_true(json_equal(again, decoded));
    }
}

static void test_each_kind_of_mistake(void **state) {
    (void)state;
    static const char *const CASES[][3] = {
        {"[]", "", "must be an object, not a list"},
        {"{'filled': 1}", "/filled", "must be true or false, not 1"},
        {"{'share': 1}", "/share", "must be less than 1, not 1"},
        {"{'share': -0.5}", "/share", "must be at least 0, not -0.5"},
        {"{'name': 'ééé'}", "/name", "at most 4 byte(s), not 6"},
        {"{'colour': 'gren'}", "/colour", "did you mean \"green\"?"},
        {"{'color': 'red'}", "/color", "did you mean \"colour\"?"},
        {"{'digits': []}", "/digits", "at least 1 item(s)"},
        {"{'digits': [1, 2.5]}", "/digits/1", "must be a whole number, not 2.5"},
        {"{'digits': [1e300]}", "/digits/0", "must be at most 9"},
        {"{'marks': {'a/b~': 10}}", "/marks/a~1b~0", "must be at most 9"},
        {"{'size': true}", "/size", "must be a whole number or \"full\", not true"},
        {"{'shape': 'cirlce'}", "/shape", "did you mean \"circle\"?"},
        {"{'shape': {'type': 4}}", "/shape/type", "is required, as a text"},
        {"{'shape': 'polygon'}", "/shape/sides", "is required"},
        {"{'shape': {'radius': 0}}", "/shape/radius", "must be more than 0"},
        {"{'shape': {'sides': 4}}", "/shape/sides", "it is a field of polygon, not of circle"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        json_auto_t *mistakes = json_array();
        json_decref(decode(CASES[i][0], mistakes));
        assert_int_equal(json_array_size(mistakes), 1);
        assert_string_equal(json_text_at(json_array_get(mistakes, 0), "pointer"), CASES[i][1]);
        assert_contains(json_text_at(json_array_get(mistakes, 0), "detail"), CASES[i][2]);
    }
}

static void test_all_mistakes_are_named_and_the_rest_is_kept(void **state) {
    (void)state;
    json_auto_t *mistakes = json_array();
    assert_json_new(decode("{'name': 'ok', 'share': 2, 'digits': [10, 1, 11], 'shape': 'polygon'}", mistakes),
                    "{'name': 'ok', 'share': 0.5}");
    assert_each(mistakes, "pointer", "['/share', '/digits/0', '/digits/2', '/shape/sides']");
    assert_true(mistakes_under(mistakes, "/digits") && mistakes_under(mistakes, "/share"));
    assert_false(mistakes_under(mistakes, "/sha") || mistakes_under(mistakes, "/name"));
}

static void test_mistakes_and_their_pointers_are_bounded(void **state) {
    (void)state;
    json_auto_t *given = json_object(), *mistakes = json_array();
    for (int i = 0; i < 2 * MOST_MISTAKES; i++) {
        json_auto_t *key = json_sprintf("%*sé/~%1000d", 400 + i, "", i);
        json_object_set_new(given, json_string_value(key), json_true());
    }
    assert_json_new(round_trip(given, mistakes), "{'share': 0.5}");
    assert_int_equal(json_array_size(mistakes), MOST_MISTAKES);
    for (size_t i = 0; i < MOST_MISTAKES; i++)
        assert_in_range(strlen(json_text_at(json_array_get(mistakes, i), "pointer")), 400, sizeof(Pointer) - 1);
}

static void test_the_schema_of_each_type(void **state) {
    (void)state;
    static const char *const CASES[][2] = {
        {"name", "{'type': 'string', 'minLength': 1, 'maxLength': 4}"},
        {"filled", "{'type': 'boolean'}"},
        {"share", "{'type': 'number', 'minimum': 0, 'exclusiveMaximum': 1, 'description': 'A share.', 'default': 0.5}"},
        {"digits",
         "{'type': 'array', 'items': {'type': 'integer', 'minimum': 0, 'maximum': 9}, 'minItems': 1, 'maxItems': 3}"},
        {"marks", "{'type': 'object', 'additionalProperties': {'type': 'integer', 'minimum': 0, 'maximum': 9}}"},
        {"size", "{'anyOf': [{'type': 'integer', 'minimum': 1, 'maximum': 5}, {'type': 'string', 'enum': ['full']}]}"},
        {"shape",
         "{'anyOf': [{'type': 'object', 'properties': {'type': {'const': 'circle'}, 'radius': {'type': 'number',"
         "'exclusiveMinimum': 0, 'default': 1}}, 'required': [], 'additionalProperties': false},"
         "{'type': 'object', 'properties': {'type': {'const': 'polygon'}, 'sides': {'type': 'integer', 'minimum': 3,"
         "'maximum': 9}}, 'required': ['type', 'sides'], 'additionalProperties': false},"
         "{'type': 'string', 'enum': ['circle']}]}"},
        {"note", "{}"},
    };
    json_auto_t *schema = field_schema(&DRAWING);
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_json(json_object_get(json_object_get(schema, "properties"), CASES[i][0]), CASES[i][1]);
}

static void check_default(const Field *field) {
    Field alone = {NULL, FIELD_SECTION, 0, field->offset + 64, .fields = TABLE(*field)};
    json_auto_t *mistakes = json_array();
    json_auto_t *given = json_pack("{s:o}", field->name, json_loads(field->fallback, JSON_DECODE_ANY, NULL));
    Arena arena = {0};
    assert_non_null(field_decode(&alone, given, "", &arena, mistakes));
    assert_json(mistakes, "[]");
    arena_free(&arena);
}

/* Wrappers hold layers, so the tables lead round in a circle; `depth` ends the walk. */
static void check_rows(const Field *table, int depth) {
    for_each_field (field, depth > 0 ? table : NULL) {
        if (field->name && (!field->description || field_find(table, field->name) != field))
            fail_msg("the field %s has no description, or is there twice", field->name);
        if (field->fallback && field->fallback != REQUIRED) check_default(field);
        check_rows(field->fields, field->type == FIELD_EITHER ? 0 : depth - 1);
        for (int i = 0; field->variants && field->variants(i); i++)
            check_rows(field->variants(i)->fields, depth - 1);
    }
}

static void test_every_field_of_a_job_is_described_and_takes_its_own_default(void **state) {
    (void)state;
    check_rows(JOB_FIELD.fields, 7);
    json_auto_t *schema = engine_spec_schema();
    assert_true(json_lists_text(json_object_get(schema, "required"), "target"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_value_lands_in_its_member),
        cmocka_unit_test(test_what_is_right_comes_back_in_order_with_its_defaults),
        cmocka_unit_test(test_each_kind_of_mistake),
        cmocka_unit_test(test_all_mistakes_are_named_and_the_rest_is_kept),
        cmocka_unit_test(test_mistakes_and_their_pointers_are_bounded),
        cmocka_unit_test(test_the_schema_of_each_type),
        cmocka_unit_test(test_every_field_of_a_job_is_described_and_takes_its_own_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
