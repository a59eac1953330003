/* Models, and the names under which they are published.
 *
 * A reference is a model's id, the id of a job that succeeded, a name, or name@version. One that leads nowhere is
 * ERROR_NOT_FOUND, or ERROR_CONFLICT if it is a job with no model.
 *
 * An `expected_model` is the id that a name or a reference must lead to for a change to be made, "" if it must lead
 * nowhere, or NULL for no condition. A mismatch is ERROR_CONFLICT, with the code "precondition_failed". */
#pragma once

#include "store/keys.h"

enum { MODEL_NAME_LIMIT = 63 };

/* Stores an uploaded file, which it syncs and moves. */
bool models_add(Store *store, const char *id, const char *file, const json_t *description, const RequestKey *key,
                Error *error);

/* The id that a reference means now; empty after an error. */
Id models_resolve(Store *store, const char *reference, Error *error);
/* {id, name, version, job, bytes, created_at, versions, names} and its description. */
json_t *models_get(Store *store, const char *reference, Error *error);
/* The result of the job that trained the model with this id; NULL if that is gone. Release 1.0.0 did not count its
 * "validation_rows", which are then the least that the job's summary shows. */
json_t *models_job_result(Store *store, const char *id, Error *error);
/* With `only_current`, just those that a name points at. */
json_t *models_list(Store *store, bool only_current, Page page, Error *error);

/* Deletes a model or, given a bare name, only that name and its versions. ERROR_CONFLICT for a model that a name
 * points at, or that an unfinished job needs. */
bool models_delete(Store *store, const char *reference, const char *expected_model, Error *error);

/* ERROR_INVALID, with the rule, for a text that cannot be a name. */
bool model_name_check(const char *name, Error *error);
/* Points the name at a model: at its old version if it has one, or else at a new one. */
bool models_publish(Store *store, const char *name, const char *reference, const char *expected_model, Error *error);
/* The moves of a name, also after it is unpublished: {action, version, model, previous_version, created_at}. The action
 * is "publish", "rollback" (to an earlier version) or "unpublish". What does not apply or is not known is null. */
json_t *models_name_history(Store *store, const char *name, Page page, Error *error);

/* {job, parties: [{url, token}]} of a model that asks its parties when it predicts. NULL, with no error, for any other.
 */
json_t *models_parties(Store *store, const char *id, Error *error);
