/* `traind worker FILE`: a child process that does the one task in that file. It never opens the database.
 *
 * The tasks are those of api/task.h, and two more. Both have {spec, paths, scratch}, where `paths` leads from each id
 * that the spec names to its folder or file:
 *
 *   train    {folder} reports the events of engine/job.h, and gives {result, spec, description}, or {} if suspended.
 *   compare  {model} gives that model's metrics on the spec's validation rows.
 *
 * It reports on standard output, an event a line. The last is {"event": "done", value} or {"event": "error", kind,
 * code, detail}. Commands come as signals, which also pass through launchers. It ends when its parent does. */
#pragma once

#include "engine/job.h"

#include <signal.h>

enum { WORKER_PROTOCOL = 1, SIGNAL_STOP = SIGUSR1, SIGNAL_SUSPEND = SIGTERM };

/* A task's own error is reported, and is no error here. */
bool worker_run(const char *task_file, Error *error);

/* From then on, that signal sets what worker_command returns. */
void worker_obey(int signal_number, JobCommand command);
JobCommand worker_command(void *context);
