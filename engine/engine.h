/* The engine trains and predicts, and knows neither HTTP nor SQL.
 *
 * Its public headers are this one, job.h, model.h, data/dataset.h and those of base/. */
#pragma once

#include <jansson.h>

/* Call once, before any thread starts: it sets the environment that OpenBLAS reads when it is loaded. */
void engine_start(void);

/* [{name: "cpu", kernels: "avx2"}] */
json_t *engine_describe_devices(void);
/* The limits on a spec, by name. */
json_t *engine_describe_limits(void);
/* The JSON Schema (2020-12) of a job spec, made from the field tables. */
json_t *engine_spec_schema(void);
