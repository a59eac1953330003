/* What is the same on every device: giving each value its address, and having the flat buffers where they are used. */
#include "engine/graph/binding.h"

#include <assert.h>

static void *locate(const Executor *executor, int number, const Value *value) {
    const Plan *plan = executor->plan;
    const Lane *lane = &executor->lanes[number];
    const FlatBuffer *flat;
    switch (value->role) {
    case VALUE_VARIABLE: flat = executor->variables; break;
    case VALUE_GRADIENT: flat = lane->gradient; break;
    case VALUE_DIRECTION: flat = executor->direction; break;
    default: return lane->workspace + plan->offsets[value->id];
    }
    char *whole = variable_in(plan->variables, &plan->variables->items[value->slot], flat_address(flat));
    return whole + value_in_lane(value, number, plan->lanes).origin * element_bytes(value->type);
}

static bool upload_constant(const Executor *executor, const Value *value, void *address) {
    const Device *device = executor->plan->device;
    int64_t count = shape_count(value->shape), size = element_bytes(value->type);
    SCOPED void *elements = memory_alloc((size_t)count, (size_t)size);
    for (int64_t i = 0; i < count; i++)
        element_set(value->type, elements, i, value->constant[i]);
    return device->copy(device, address, elements, count * size, HOST_TO_DEVICE, executor->error);
}

static FlatBuffer *create_buffer(const Executor *executor) {
    return flat_create(executor->plan->device, executor->plan->variables, executor->arena, executor->error);
}

static bool bind_lane(Executor *executor, int number) {
    const Plan *plan = executor->plan;
    Lane *lane = &executor->lanes[number];
    if (!(lane->workspace = plan->device->allocate(plan->device, plan->workspace_bytes, executor->error))) return false;
    if (!plan->result && !(lane->gradient = create_buffer(executor))) return false;
    /* The padding keeps two lanes' tables, which they write to, out of one cache line. */
    lane->addresses = arena_alloc(executor->arena, (size_t)plan->value_count + CACHE_LINE, sizeof(void *));
    lane->ops = plan->lanes ? ops_in_lane(plan->ops, plan->op_count, number, plan->lanes, executor->arena) : plan->ops;
    for (int id = 0; id < plan->value_count; id++) {
        const Value *value = plan_owner(plan, id);
        if (!value) continue;
        lane->addresses[id] = locate(executor, number, value);
        if (value->constant && !upload_constant(executor, value, lane->addresses[id])) return false;
    }
    return true;
}

static bool bind(Executor *executor) {
    const Plan *plan = executor->plan;
    if (plan->reads_direction && !(executor->direction = create_buffer(executor))) return false;
    int64_t room_bytes = plan->lanes ? variables_bytes(plan->variables) : 0;
    executor->lane_order = (LaneOrder){plan, arena_try_alloc(executor->arena, room_bytes, 1, executor->error)};
    for (int number = 0; number < executor->lane_count; number++)
        if (!bind_lane(executor, number)) return false;
    return executor->lane_order.room != NULL;
}

static void release_executor(void *resource) {
    Executor *executor = resource;
    const Plan *plan = executor->plan;
    if (executor->program && plan->device->free_program) plan->device->free_program(executor);
    /* The variables outlive the lanes' order, so they go back to their own. */
    if (plan->lanes) flat_read(executor->variables);
    for (int lane = 0; lane < executor->lane_count; lane++)
        plan->device->release(executor->lanes[lane].workspace, plan->workspace_bytes);
}

Executor *executor_create(const Plan *plan, Team *team, FlatBuffer *variables, Arena *arena, Error *error) {
    int lanes = team_size(team);
    assert(lanes <= plan->device->most_lanes && (plan->lanes == 0 || plan->lanes == lanes));
    Executor *executor = arena_map(arena, (int64_t)(sizeof(Executor) + (size_t)lanes * sizeof(Lane)), error);
    if (!executor) return NULL;
    *executor = (Executor){plan, team, arena, error, variables, NULL, (Lane *)(executor + 1), lanes, .queue_length = 1};
    bool is_ready = bind(executor) && plan->device->compile(executor);
    arena_defer(arena, release_executor, executor); /* last, so that it runs while the buffers are still there */
    return is_ready ? executor : NULL;
}

void executor_keep(Executor *executor, const Source *feed, int64_t rows) {
    if (executor->plan->device->keep) executor->plan->device->keep(executor, feed, rows);
}

static void use(const Executor *executor, FlatBuffer *buffer, DeviceAccess access) {
    if (buffer) flat_use(buffer, executor->plan->lanes ? &executor->lane_order : NULL, access);
}

static void use_gradients(const Executor *executor) {
    for (int lane = 0; lane < executor->lane_count; lane++)
        use(executor, executor->lanes[lane].gradient, DEVICE_WRITES);
}

void executor_queue(Executor *executor, const Pass *pass) {
    /* Only batch norm has statistics to move, and it spans the rows. */
    bool moves_statistics = pass->moves_statistics && executor->plan->spans_rows;
    use(executor, executor->variables, moves_statistics ? DEVICE_WRITES : DEVICE_READS);
    use(executor, executor->direction, DEVICE_READS);
    use_gradients(executor);
    executor->plan->device->queue(executor, pass);
}

static bool finish_queue(Executor *executor) {
    bool is_sound = !executor->plan->device->wait || executor->plan->device->wait(executor);
    executor->step_count = 0;
    return is_sound;
}

double executor_run(Executor *executor, const Pass *pass) {
    executor_queue(executor, pass);
    return finish_queue(executor) ? executor->loss : NAN;
}

bool executor_set_rule(Executor *executor, UpdateRule rule) {
    executor->rule = rule;
    executor->outcomes = arena_alloc(executor->arena, MOST_QUEUED_STEPS, sizeof *executor->outcomes);
    return executor->plan->device->compile_update(executor);
}

void executor_settle(Executor *executor, StepSettings *settings) {
    use(executor, executor->variables, DEVICE_READS);
    use_gradients(executor);
    executor->plan->device->settle(executor, settings);
    settings->is_settled = true;
}

void executor_update(Executor *executor, const StepSettings *settings) {
    assert(executor->step_count < executor->queue_length);
    use(executor, executor->variables, DEVICE_WRITES);
    for (int i = 0; i < RULE_MAX_STATES; i++)
        use(executor, executor->rule.states[i], DEVICE_WRITES);
    use(executor, executor->rule.anchor, DEVICE_READS);
    use_gradients(executor);
    executor->plan->device->update(executor, settings);
    executor->step_count++;
}

const StepOutcome *executor_wait(Executor *executor) {
    return finish_queue(executor) ? executor->outcomes : NULL;
}

int64_t executor_queue_length(const Executor *executor) {
    return executor->queue_length;
}

FlatBuffer *executor_gradient(const Executor *executor, int lane) {
    return executor->lanes[lane].gradient;
}

FlatBuffer *executor_direction(const Executor *executor) {
    return executor->direction;
}

double executor_raised_jitter(const Executor *executor) {
    return executor->raised_jitter;
}
