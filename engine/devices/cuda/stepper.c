#include "engine/devices/cuda/stepper.h"

#include "engine/base/memory.h"
#include "engine/devices/cuda/internal.h"

#include <assert.h>
#include <float.h>
#include <math.h>

/* A small model is cut fine, to keep many blocks busy; a large one into about as many pieces as there are blocks. */
enum { LEAST_PIECE_ELEMENTS = 256, AMPLE_PIECES = 960 };

struct Stepper {
    Runner *runner;
    RuleBuffers host;
    GpuUpdate update;
    GpuOutcome *outcomes; /* the GPU's */
    bool has_newer_state;
    int count;
    TakenStep steps[MOST_BURST_STEPS];
    GpuOutcome landing[MOST_BURST_STEPS];
};

static void cut_pieces(Stepper *stepper, const Recipe *recipe, double weight_limit) {
    Runner *runner = stepper->runner;
    const VariableTable *table = runner->plan->variables;
    int64_t most = size_round_up(variables_trainable_count(table) / AMPLE_PIECES + 1, LEAST_PIECE_ELEMENTS);
    GpuPiece *pieces = NULL;
    for (int i = 0; i < table->count; i++) {
        const Variable *variable = &table->items[i];
        for (int64_t done = 0; variable->is_trainable && done < variable->count; done += most)
            *ARENA_PUSH(&runner->arena, pieces, stepper->update.piece_count) =
                (GpuPiece){variable->offset + done, size_min(most, variable->count - done), recipe->treatments[i],
                           variable->kind == VARIABLE_WEIGHT ? weight_limit : DBL_MAX};
    }
    int64_t bytes = stepper->update.piece_count * (int64_t)sizeof *pieces;
    void *copy = runner->gpu->module->allocate(runner->gpu->context, bytes);
    runner->gpu->module->upload(runner->gpu->context, copy, pieces, bytes);
    stepper->update.pieces = copy;
}

Stepper *stepper_create(Runner *runner, const Recipe *recipe, RuleBuffers buffers, double weight_limit) {
    const Gpu *gpu = runner->gpu;
    int64_t flat_bytes = variables_bytes(runner->plan->variables);
    Stepper *stepper = memory_alloc(1, sizeof *stepper);
    stepper->runner = runner;
    stepper->host = buffers;
    stepper->update = (GpuUpdate){runner->variables, .gradient = runner->gradient, .clip_norm = recipe->clip_norm};
    for (int i = 0; i < RULE_MAX_STATES; i++)
        if (buffers.states[i]) stepper->update.states[i] = gpu->module->allocate(gpu->context, flat_bytes);
    if (buffers.anchor) stepper->update.anchor = gpu->module->allocate(gpu->context, flat_bytes);
    stepper->outcomes = gpu->module->allocate(gpu->context, sizeof stepper->landing);
    cut_pieces(stepper, recipe, weight_limit);
    if (runner_wait(runner)) return stepper;
    stepper_free(stepper);
    return NULL;
}

void stepper_free(Stepper *stepper) {
    if (!stepper) return;
    const GpuModule *module = stepper->runner->gpu->module;
    for (int i = 0; i < RULE_MAX_STATES; i++)
        module->release(stepper->update.states[i]);
    module->release((void *)stepper->update.anchor);
    module->release((void *)stepper->update.pieces);
    module->release(stepper->outcomes);
    free(stepper);
}

/* The anchor changes only on the host, and when that has the variables. */
static void take_over(Stepper *stepper) {
    Runner *runner = stepper->runner;
    const Gpu *gpu = runner->gpu;
    int64_t bytes = variables_bytes(runner->plan->variables);
    if (!runner->has_newer_variables) {
        gpu->module->upload(gpu->context, runner->variables, runner->host.variables, bytes);
        if (stepper->host.anchor)
            gpu->module->upload(gpu->context, (void *)stepper->update.anchor, stepper->host.anchor, bytes);
    }
    for (int i = 0; !stepper->has_newer_state && i < RULE_MAX_STATES && stepper->host.states[i]; i++)
        gpu->module->upload(gpu->context, stepper->update.states[i], stepper->host.states[i], bytes);
    runner->has_newer_variables = stepper->has_newer_state = true;
}

bool stepper_hand_back(Stepper *stepper, Handback what) {
    Runner *runner = stepper->runner;
    const Gpu *gpu = runner->gpu;
    int64_t bytes = variables_bytes(runner->plan->variables);
    assert(stepper->count == 0);
    if (runner->has_newer_variables)
        gpu->module->download(gpu->context, runner->host.variables, runner->variables, bytes);
    runner->has_newer_variables = false;
    if (what == WITH_RULE_STATE && stepper->has_newer_state) {
        for (int i = 0; i < RULE_MAX_STATES && stepper->host.states[i]; i++)
            gpu->module->download(gpu->context, stepper->host.states[i], stepper->update.states[i], bytes);
        stepper->has_newer_state = false;
    }
    return runner_wait(runner);
}

void stepper_add(Stepper *stepper, const Pass *pass, StepOrder order) {
    assert(stepper->count < MOST_BURST_STEPS && pass->rows.count > 0);
    if (stepper->count == 0) {
        take_over(stepper);
        runner_begin(stepper->runner);
    }
    StepEnd end = {&stepper->update, order, stepper->outcomes + stepper->count};
    for (int64_t first = 0; first < pass->rows.count;)
        first += runner_queue(stepper->runner, pass, first, &end);
    stepper->steps[stepper->count++].order = order;
}

const TakenStep *stepper_finish(Stepper *stepper) {
    Runner *runner = stepper->runner;
    int count = stepper->count;
    stepper->count = 0;
    runner_launch_waiting(runner);
    runner->gpu->module->download(runner->gpu->context, stepper->landing, stepper->outcomes,
                                  count * (int64_t)sizeof(GpuOutcome));
    if (!runner_wait(runner)) return NULL;
    for (int i = 0; i < count; i++) {
        stepper->steps[i].outcome = stepper->landing[i];
        runner->raised_jitter = fmax(runner->raised_jitter, stepper->landing[i].raised_jitter);
    }
    return stepper->steps;
}
