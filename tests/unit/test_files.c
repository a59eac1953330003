/* Files that are whole or absent, mappings and folders. */
#include "tests/unit/data_support.h"

#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static Path new_folder(const char *name) {
    Path folder = path_format("%s/%s", data_folder(), name);
    assert_true(folder_create(folder.text, &(Error){0}));
    return folder;
}

static int count_entries(const char *folder) {
    DIR *listing = opendir(folder);
    int count = 0;
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    assert_true(listing && closedir(listing) == 0);
    return count;
}

static void assert_holds(const char *path, const char *content) {
    Mapping file;
    assert_true(mapping_open(&file, path, &(Error){0}));
    assert_int_equal(file.length, strlen(content));
    assert_memory_equal(file.bytes, content, strlen(content));
    mapping_close(&file);
}

static void test_a_file_changes_only_at_its_commit(void **state) {
    (void)state;
    Error error = {0};
    Path folder = new_folder("commit"), path = path_format("%s/file", folder.text);
    assert_true(file_save(path.text, "", 0, &error));
    AtomicFile file = atomic_file_begin(path.text, &error);
    atomic_file_write(&file, "ne", 2);
    atomic_file_write(&file, "w", 1);
    assert_holds(path.text, "");
    assert_true(atomic_file_commit(&file));
    assert_holds(path.text, "new");
    assert_int_equal(count_entries(folder.text), 1);
}

static void test_after_an_error_the_old_file_stays_alone(void **state) {
    (void)state;
    Error error = {0};
    Path folder = new_folder("error"), path = path_format("%s/file", folder.text);
    assert_true(file_save(path.text, "old", 3, &error));
    AtomicFile file = atomic_file_begin(path.text, &error);
    atomic_file_write(&file, "half", 4);
    error_set(&error, ERROR_INVALID, "given_up", "halfway");
    assert_false(atomic_file_commit(&file));
    assert_false(file_save(path.text, "later", 5, &error));
    assert_holds(path.text, "old");
    assert_int_equal(count_entries(folder.text), 1);
}

static void test_errors_name_the_file_and_not_its_folder(void **state) {
    (void)state;
    Error missing = {0}, unwritable = {0}, irregular = {0}, too_long = {0};
    Mapping file;
    Path path = path_format("%s/absent/model", data_folder());
    assert_false(mapping_open(&file, path.text, &missing));
    assert_int_equal(missing.kind, ERROR_NOT_FOUND);
    assert_string_equal(missing.detail, "there is no file model");
    assert_false(file_save(path.text, "", 0, &unwritable));
    assert_contains(unwritable.detail, "cannot create model: ");
    assert_false(mapping_open(&file, data_folder(), &irregular));
    assert_string_equal(irregular.code, "not_a_file");
    assert_false(folder_create(path_format("%s/%5000s", data_folder(), "x").text, &too_long));
}

static void test_what_stands_in_a_files_way_is_an_error(void **state) {
    (void)state;
    Error replacing = {0}, opening = {0}, removing = {0};
    Path folder = new_folder("way"), inner = new_folder("way/inner"), plain = path_format("%s/plain", inner.text);
    assert_true(file_save(plain.text, "", 0, &replacing));
    assert_false(file_save(inner.text, "", 0, &replacing));
    assert_contains(replacing.detail, "cannot put inner in place: ");
    assert_int_equal(count_entries(folder.text), 1);
    Path beyond = path_format("%s/beyond", plain.text);
    assert_false(mapping_open(&(Mapping){0}, beyond.text, &opening));
    assert_contains(opening.detail, "cannot open beyond: ");
    assert_false(path_remove(beyond.text, &removing));
    assert_contains(removing.detail, "cannot remove beyond: ");
}

static void test_scratch_that_cannot_be_had_is_an_error_at_once(void **state) {
    (void)state;
    Error homeless = {0}, too_large = {0};
    Mapping scratch;
    assert_false(mapping_create_scratch(&scratch, path_format("%s/absent", data_folder()).text, 9000000, &homeless));
    assert_contains(homeless.detail, "cannot create a scratch file: ");
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, usual.rlim_max});
    bool is_made = mapping_create_scratch(&scratch, data_folder(), 9000000, &too_large);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_false(is_made);
    assert_contains(too_large.detail, "cannot reserve 9 MB of scratch space: ");
}

static void test_scratch_of_any_size_is_zeroed_and_has_no_name(void **state) {
    (void)state;
    Path folder = new_folder("scratch");
    for (int64_t length = 1; length < 20 << 20; length *= 65) {
        Mapping scratch;
        assert_true(mapping_create_scratch(&scratch, folder.text, length, &(Error){0}));
        assert_int_equal(++scratch.bytes[length - 1], 1);
        assert_int_equal(count_entries(folder.text), 0);
        mapping_close(&scratch);
    }
}

static void test_a_folder_is_removed_without_what_its_links_lead_to(void **state) {
    (void)state;
    Error error = {0};
    Path inner = new_folder("outer/middle/inner"), outer = new_folder("outer"), kept = new_folder("kept");
    assert_true(file_save(path_format("%s/file", kept.text).text, "", 0, &error));
    assert_int_equal(symlink(kept.text, path_format("%s/link", inner.text).text), 0);
    for (int again = 0; again < 2; again++)
        assert_true(path_remove(outer.text, &error));
    assert_int_equal(access(outer.text, F_OK), -1);
    assert_int_equal(count_entries(kept.text), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_file_changes_only_at_its_commit),
        cmocka_unit_test(test_after_an_error_the_old_file_stays_alone),
        cmocka_unit_test(test_errors_name_the_file_and_not_its_folder),
        cmocka_unit_test(test_what_stands_in_a_files_way_is_an_error),
        cmocka_unit_test(test_scratch_that_cannot_be_had_is_an_error_at_once),
        cmocka_unit_test(test_scratch_of_any_size_is_zeroed_and_has_no_name),
        cmocka_unit_test(test_a_folder_is_removed_without_what_its_links_lead_to),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
