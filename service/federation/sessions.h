/* A party's sessions, from the server's side: the processes of party.h, and the messages that go to them. All but the
 * first two functions are for any thread. */
#pragma once

#include "api/api.h"

typedef struct Sessions Sessions;

Sessions *sessions_create(Store *store, const ApiSettings *settings);
/* After the last delivery. It takes NULL. */
void sessions_free(Sessions *sessions);

/* As the callbacks of api.h. */
bool sessions_deliver(Sessions *sessions, const PartyDelivery *delivery, Path *reply, Error *error);
void sessions_end(Sessions *sessions, SessionName name);

/* Deletes the folders of shares that have ended, and of jobs that nobody has asked about for a week. */
void sessions_delete_abandoned(Sessions *sessions);
