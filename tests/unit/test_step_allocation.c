/* A step's pass and update allocate nothing. The linker sends the engine's allocations through here (see unit.mk). */
#include "engine/families/network/optim/optimizer.h"
#include "tests/unit/learner_support.h"

#include <stdatomic.h>

static atomic_int allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker picks these names. */
#define COUNTED(name, parameters, arguments)                   \
    void *__real_##name parameters, *__wrap_##name parameters; \
    void *__wrap_##name parameters {                           \
        allocations++;                                         \
        return __real_##name arguments;                        \
    }
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, (void *memory, size_t size), (memory, size))
COUNTED(reallocarray, (void *memory, size_t count, size_t size), (memory, count, size))
COUNTED(mmap, (void *at, size_t size, int protection, int flags, int file, off_t offset),
        (at, size, protection, flags, file, offset))
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */

static void check_steps(const char *members) {
    json_auto_t *spec = job_resolve_members(members);
    Arena arena = {0};
    Learner *learner = job_open_learner(spec, &arena);
    Fit *fit = learner->fit;
    OptimizerParts parts = {&learner->recipe, learner->steps.plan,        learner->executor,
                            fit->weights,     learner_objective(learner), INFINITY};
    allocations = 0;
    Optimizer *optimizer = optimizer_create(parts, fit->state, fit->arena, fit->error);
    assert_true(allocations > 0);
    allocations = 0;
    for (int64_t step = 1; step <= 10; step++) {
        Pass pass = learner_pass(learner, row_set_part(fit->fold.training, step, learner->steps.batch_rows), step);
        assert_true(executor_run(learner->executor, &pass) > 0);
        optimizer_step(optimizer, step, 0);
        assert_false(optimizer_wait(optimizer)->exceeds_limit);
    }
    assert_int_equal(allocations, 0);
    arena_free(&arena);
}

static void test_a_network_of_every_family_of_layers(void **state) {
    (void)state;
    check_steps("'target': 'size', 'threads': 2, 'training': {'batch_size': 32}, "
                "'optimizer': {'type': 'adamw', 'clip_norm': 1}, 'model': {'type': 'network', 'layers': ["
                "{'type': 'dense', 'units': 64, 'activation': 'gelu'}, {'type': 'reshape', 'target_shape': [8, 8]},"
                "{'type': 'conv1d', 'filters': 16, 'kernel_size': 3}, {'type': 'batch_normalization'},"
                "{'type': 'max_pooling1d'}, {'type': 'lstm', 'units': 16}, {'type': 'layer_normalization'},"
                "{'type': 'dropout', 'rate': 0.1}, {'type': 'dense', 'units': 3}]}");
}

static void test_sqn_with_its_hessian_products(void **state) {
    (void)state;
    check_steps("'target': 'label', 'training': {'batch_size': 32}, 'optimizer': 'sqn', 'model': {'type': 'linear'}");
}

int main(void) {
    json_set_alloc_funcs(malloc, free);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_network_of_every_family_of_layers),
        cmocka_unit_test(test_sqn_with_its_hessian_products),
    };
    return cmocka_run_group_tests(tests, job_setup, data_teardown);
}
