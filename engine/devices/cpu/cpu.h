/* The CPU as a device. It has kernels for several instruction sets, and picks among them at run time. */
#pragma once

#include "engine/graph/device.h"

typedef enum { CPU_PORTABLE, CPU_AVX2, CPU_AVX512, CPU_INSTRUCTION_SETS } InstructionSet;

/* Before any thread starts. */
void cpu_start(void);

/* With the best kernels that this processor runs, or lesser ones that the environment variable TRAIND_KERNELS names. */
const Device *cpu_device(void);
/* NULL if this processor cannot run that set. */
const Device *cpu_device_with(InstructionSet set);

/* Whether its kernels make use of an op's `may_round`. */
bool cpu_has_bfloat16(void);
/* Whether OP_CHOLESKY and the ops that work with triangles can run. It loads OpenBLAS. */
bool cpu_has_lapack(void);
/* Whether an executor that has a rule gives each further lane a copy of these variables. */
bool cpu_replicates(const VariableTable *variables);
/* Copies rows of a dense source to `batch`, [rows, width], as a plan's input of that type would read them. */
void cpu_gather(const Source *source, int64_t width, RowSet rows, ElementType type, void *batch);
