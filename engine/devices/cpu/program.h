/* What the CPU makes of an executor: passes (pass.c) and updates (update.c). Both are done by the time they return. */
#pragma once

#include "engine/devices/cpu/packing.h"

typedef struct Updater Updater;

/* What a lane writes while it runs, on cache lines of its own. */
typedef struct {
    alignas(CACHE_LINE) double loss;
    double raised_jitter;
    const void **terms; /* room for an address in each lane */
} LaneState;

/* The ops that the lanes run between two meetings, by their positions in the plan. There may be none. */
typedef struct {
    bool begins_pass;
    int first, end;
} Stage;

typedef struct {
    Updater *updater;
    const Packing *packing;   /* NULL if nothing is packed */
    const bool *is_invariant; /* by position; NULL if no op is. See invariants.h */
    bool has_run_invariants;
    PackedKernel *packed_kernels;  /* by position, for lone rows; NULL unless the variables are frozen */
    alignas(CACHE_LINE) Pass pass; /* the one at hand */
    Stage stage;
    LaneState lanes[];
} CpuProgram;

static inline const KernelSet *kernels_for(const Device *device, ElementType type) {
    return ((const KernelSet *const *)device->context)[type];
}

void pass_gather(const Device *device, const Source *source, int64_t width, RowSet rows, ElementType type, void *batch);
bool pass_compile(Executor *executor);
void pass_run(Executor *executor, const Pass *pass);

bool updater_compile(Executor *executor);
/* Copies the variables to the lanes' replicas, if anything but an update has changed them. */
void updater_refresh_replicas(Updater *updater);
/* Fetches what the other lanes' updates have written to this one's replica; see team_claim. */
void updater_claim_replica(const Updater *updater, int lane);
void updater_settle(Executor *executor, const StepSettings *settings);
void updater_update(Executor *executor, const StepSettings *settings);
