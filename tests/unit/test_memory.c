/* Sizes, shapes, arenas and buffers. */
#include "engine/base/arena.h"
#include "tests/unit/data_support.h"

#include <stdalign.h>

static void test_sizes_saturate(void **state) {
    (void)state;
    assert_int_equal(size_add(INT64_MAX, INT64_MAX), SIZE_HUGE);
    assert_int_equal(size_multiply(INT64_C(1) << 32, INT64_C(1) << 32), SIZE_HUGE);
    assert_int_equal(size_multiply(SIZE_HUGE, 0), 0);
    assert_int_equal(size_round_up(SIZE_HUGE, CACHE_LINE), SIZE_HUGE);
    assert_int_equal(size_round_up(65, CACHE_LINE), 128);
    assert_int_equal(shape_count(SHAPE(1 << 30, 1 << 30, 1 << 30)), SIZE_HUGE);
}

static void test_more_than_there_can_be_is_an_error(void **state) {
    (void)state;
    Error heap = {0}, map = {0};
    assert_null(memory_try_alloc(INT64_C(1) << 62, 8, &heap));
    assert_null(memory_map(SIZE_HUGE, &map));
    assert_string_equal(heap.code, "out_of_memory");
    assert_string_equal(map.code, "out_of_memory");
}

static void test_shapes_as_text_and_json(void **state) {
    (void)state;
    Shape shape, longest = SHAPE(INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX);
    json_auto_t *sizes = shape_to_json(longest);
    assert_true(shape_from_json(sizes, &shape) && shape_equals(shape, longest));
    assert_int_equal(strlen(shape_text(longest).text), 6 * 21);
    assert_string_equal(shape_text(SHAPE(28, 1)).text, "[28, 1]");
    assert_string_equal(shape_text((Shape){0}).text, "[]");
    assert_false(shape_equals(SHAPE(2), SHAPE(2, 0)));
}

static void test_an_arena_gives_zeroed_aligned_memory_that_is_not_shared(void **state) {
    (void)state;
    Arena arena = {0};
    unsigned char *parts[40];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        parts[i] = arena_alloc(&arena, i * i, i);
        assert_int_equal((uintptr_t)parts[i] % alignof(max_align_t), 0);
        for (size_t byte = 0; byte < i * i * i; byte++)
            parts[i][byte] += (unsigned char)i;
    }
    for (size_t i = 1; i < COUNT_OF(parts); i++)
        assert_true(parts[i][0] == i && memcmp(parts[i], parts[i] + 1, i * i * i - 1) == 0);
    assert_int_equal(strlen(arena_format(&arena, "%30000d", 1)), 30000);
    arena_free(&arena);
    assert_null(arena.newest);
}

static void test_arrays_grow_side_by_side_in_an_arena(void **state) {
    (void)state;
    Arena arena = {0};
    int *ups = NULL, *downs = NULL, up_count = 0, down_count = 0;
    for (int i = 0; i < 5000; i++) {
        *ARENA_PUSH(&arena, ups, up_count) += i;
        *ARENA_PUSH(&arena, downs, down_count) -= i;
    }
    for (int i = 0; i < 5000; i++)
        assert_true(ups[i] == i && downs[i] == -i);
    arena_free(&arena);
}

static void test_a_buffer_stops_at_its_limit_until_it_is_cleared(void **state) {
    (void)state;
    Buffer buffer = {.limit = 6};
    assert_string_equal(buffer_text(&buffer), "");
    assert_true(buffer_append_text(&buffer, "ab") && buffer_format(&buffer, "%d", 123));
    assert_false(buffer_format(&buffer, "%d", 45));
    assert_false(buffer_append_text(&buffer, "c"));
    assert_string_equal(buffer_text(&buffer), "ab123");
    buffer_clear(&buffer);
    assert_true(buffer_append(&buffer, NULL, 0) && buffer_append_text(&buffer, "filled"));
    assert_false(buffer_append(&buffer, "", SIZE_MAX));
    assert_string_equal(buffer_text(&buffer), "filled");
    buffer_free(&buffer);
    assert_true(buffer.limit == 6 && !buffer.overflowed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sizes_saturate),
        cmocka_unit_test(test_more_than_there_can_be_is_an_error),
        cmocka_unit_test(test_shapes_as_text_and_json),
        cmocka_unit_test(test_an_arena_gives_zeroed_aligned_memory_that_is_not_shared),
        cmocka_unit_test(test_arrays_grow_side_by_side_in_an_arena),
        cmocka_unit_test(test_a_buffer_stops_at_its_limit_until_it_is_cleared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
