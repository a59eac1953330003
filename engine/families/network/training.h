/* How a network's steps run on one fold: checked at submission, and then planned again by each fit. */
#pragma once

#include "engine/families/network/summary.h"

typedef struct {
    const Plan *plan;
    int64_t batch_rows, steps_per_epoch;
    int lanes; /* of each rank */
} StepPlan;

/* choices.c: gives the spec the optimizer, training, schedule and regularization that it left out, and then threads. */
void training_choose(Choice *choice, const Fold *fold, double flops_per_row, Arena *arena);

/* plan.c. The graph is for the first of these. */
void training_build(const Choice *choice, const Fold *fold, Arena *arena, Graph *graph);
StepPlan training_plan(const Choice *choice, const Fold *fold, const Graph *graph, const Device *device);
/* The most lanes that a step of this spec can keep busy. */
int training_useful_lanes(const Spec *spec, const Fold *fold, double flops_per_row);
int64_t training_batch_rows(const Spec *spec, const Fold *fold);
int64_t training_total_steps(const Spec *spec, const Fold *fold);

/* device.c: resolves the device and its precision, given the plan for the CPU. It returns the plan for that device. */
StepPlan training_choose_device(Choice *choice, const Fold *fold, const Graph *graph, StepPlan on_cpu,
                                const Recipe *recipe, Arena *arena);
