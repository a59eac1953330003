/* Inside this folder: a loop whose items each take long enough to be handed out one at a time. */
#pragma once

#include "engine/base/team.h"

typedef bool ItemWork(const void *context, int64_t item);

/* False if some item failed; the others may then be left out. The team may be NULL. */
bool parallel_for(Team *team, int64_t count, ItemWork *work, const void *context);
