/* The horizontal mode: parties that have the same columns, of other rows.
 *
 * Every party runs the same federated job on its own rows, and stops wherever that needs something of them all (see
 * engine/base/remote_shards.h). Its reply is then its *part* of a sum, or of a union of names. The coordinator combines
 * the parts, and its next message has the result. So it holds no model and no state, and needs no key.
 *
 *     horizontal_hello   {}                                           gives {key, nonce}
 *     horizontal_start   {spec, aggregation, keys, nonces, place}     gives a part; the payload is init.from's file
 *     horizontal_result  {nonces, items?, command?} and the sum       gives a part
 *     horizontal_model   {}                                           gives {events, finished?} and the model's file
 *
 * A part is {step, nonce, items?, modulus?, events, leads, is_saved} and words. `step` is {kind, subject, count,
 * word_bytes}, and must be the same for all; its kind is "sum", "union" or "done". One party *leads*: it settles what
 * the spec leaves open, reports the job's events, and hands over the model.
 *
 * After a kill of either side the coordinator says hello again, and all go on from the newest checkpoint that they have
 * in common. It tells them when to write one, so they do so after the same round. */
#pragma once

#include "service/federation/modes.h"

extern const FederationMode HORIZONTAL_MODE;

/* submission.c */
json_t *horizontal_resolve(FederatedJob job, const json_t *offers, json_t *mistakes, Error *error);
/* coordinator.c */
JobOutcome horizontal_run(FederatedJob job, const char *folder, const JobObserver *observer, json_t *finished,
                          Error *error);
/* training.c */
extern const PartyHandler HORIZONTAL_HANDLERS[];

/* The code of a party that gets a message of a session that its process did not begin. */
#define SESSION_LOST "session_lost"
