/* `traind worker FILE`: a child process that does the one task in that file. It never opens the database.
 *
 * Every task has {kind, protocol, scratch, link_policy}. They are those of api/task.h, and these. `paths` leads from
 * each id that a spec names to its folder or file:
 *
 * - train {id, spec, parties, paths, folder, must_stop, pause_epoch, gpus?} reports "ready" once it takes commands, and
 * then the events of engine/job.h. It gives {result, spec, description}; {is_paused} if it has a checkpoint at
 * `pause_epoch`, which is 0 for none; or {} if it was suspended. `gpus` has the number of the one that each rank is to
 * use.
 * - compare {spec, paths, folder, new_model, live_model, live_result?} gives what job_compare does.
 * - party {share, job, record?, folder, dataset_folder, threads, memory_limit} answers a coordinator's messages.
 * - slurm {name, cancels} gives the status of that allocation (slurm.h).
 * - infer {model} answers predictions until it is hung up on: see model_worker.h.
 * - gpus {} gives what engine_list_gpus does.
 *
 * It reports on standard output, an event a line. The last is {"event": "done", value} or {"event": "error", kind,
 * code, detail}. A task that "asks" may send {"event": "question", question}, and then reads a line of JSON on standard
 * input. Commands come as signals, which also pass through launchers. SIGTERM suspends it too, since that is
 * how a cluster gives notice. It ends when its parent does. */
#pragma once

#include "engine/job.h"

#include <signal.h>

enum { WORKER_PROTOCOL = 2, SIGNAL_STOP = SIGUSR1, SIGNAL_SUSPEND = SIGUSR2 };
/* For a wrapper. After this one Slurm records a job as cancelled, and after SIGTERM as failed. */
enum { SIGNAL_QUIT = SIGINT };

/* A task's own error is reported, and is no error here. */
bool worker_run(const char *task_file, Error *error);
/* `traind launch FILE`: becomes the task's "wrapper", in front of a worker. The server's end sends SIGNAL_QUIT. */
bool worker_launch(const char *task_file, Error *error);

/* Leaves this process one GPU: its own of the listed `numbers`, or with NULL the one at its place among the ranks on
 * its machine. Call it before any thread starts. */
void worker_keep_to_gpu(const json_t *numbers, int rank_count);

/* From then on, that signal sets what worker_command returns. */
void worker_obey(int signal_number, JobCommand command);
JobCommand worker_command(void);
