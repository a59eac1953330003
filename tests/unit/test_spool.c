/* Replies on a disk whose size the test sets. */
#include "api/limits.h"
#include "api/spool.h"
#include "store/store.h"
#include "tests/unit/unit.h"

#include <sys/statvfs.h>
#include <unistd.h>

enum { PIECE_BYTES = 4096, ROOM_BYTES = 1 << 20 };

static int64_t free_bytes;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones
int statvfs(const char *path, struct statvfs *disk) {
    (void)path;
    *disk = (struct statvfs){.f_frsize = 1, .f_blocks = 1, .f_bavail = (fsblkcnt_t)free_bytes};
    return 0;
}

/* Writes until it is refused, and returns how much the file has taken. */
static int64_t fill(int64_t unread_bytes) {
    static const char PIECE[PIECE_BYTES];
    Error error = {0};
    Spool spool = {"/tmp", &error, .unread_bytes = unread_bytes};
    int64_t written = 0;
    for (; spool_write(&spool, PIECE, sizeof PIECE); written += PIECE_BYTES)
        free_bytes -= PIECE_BYTES;
    assert_int_equal(error.kind, ERROR_NO_SPACE);
    spool_free(&spool);
    return written;
}

static void test_replies_together_take_half_of_the_room_above_the_margin(void **state) {
    (void)state;
    free_bytes = STORE_MARGIN_BYTES + ROOM_BYTES;
    assert_int_equal(fill(0), ROOM_BYTES / 2);
    assert_true(fill(ROOM_BYTES / 2) <= LIMIT_UNBUDGETED_BYTES);
}

static void test_what_outgrows_memory_reaches_the_file_whole(void **state) {
    (void)state;
    free_bytes = STORE_MARGIN_BYTES + ROOM_BYTES;
    Error error = {0};
    Spool spool = {"/tmp", &error, {.limit = 4}};
    assert_true(spool_write(&spool, "abc", 3) && !spool.has_file);
    assert_true(spool_write(&spool, "de", 2) && spool_write(&spool, "f", 1) && spool.has_file);
    char text[8] = "";
    assert_int_equal(pread(spool.descriptor, text, sizeof text - 1, 0), spool.bytes);
    assert_string_equal(text, "abcdef");
    spool_free(&spool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replies_together_take_half_of_the_room_above_the_margin),
        cmocka_unit_test(test_what_outgrows_memory_reaches_the_file_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
