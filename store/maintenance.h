/* Looking after a data directory as a whole. */
#pragma once

#include "store/store.h"

/* Removes old idempotency keys and, unless `retain_days` is 0, up to `limit` of the jobs and sweeps that ended longer
 * ago, with all that deleting takes along. A trial stays as long as its sweep. Returns how many things went. */
int64_t maintenance_expire(Store *store, double retain_days, int limit, Error *error);

/* A server may be using the store during these two. */

/* Copies the store, as it was at one instant, to a folder that does not exist yet. What is missing, unreadable or
 * damaged does not stop it: each adds a line to the array `faults`. */
bool maintenance_backup(Store *store, const char *destination, json_t *faults, Error *error);
/* Verifies the database and every file that it names. Returns the counts {datasets, models, jobs}, and three arrays of
 * lines: "faults", "unknown" (datasets and models with no row) and "leftovers" (all else that is set aside). */
json_t *maintenance_check(Store *store, Error *error);

/* Makes a backup that is under way fail and remove its folder. A signal handler may call it. */
void maintenance_interrupt(void);

/* These three lock the data directory `folder`, as a server does. */

/* Puts it back to the backup's state. Its database, and what the backup does not have, are set aside. */
bool maintenance_restore(Store *backup, const char *folder, StoreLog *log, Error *error);
/* Gives a row to the dataset or model `only`, or for NULL to all that have none. It makes a database if there is none.
 */
bool maintenance_recover(const char *folder, const char *only, StoreLog *log, Error *error);
/* Moves its database to `database_folder`, which may be `folder` itself. If the database is another data directory's,
 * it is copied instead. */
bool maintenance_move_database(const char *folder, const char *database_folder, StoreLog *log, Error *error);
