/* A region's offsets from UTC over the years, from the system's time zone database, through CCTZ. */
#pragma once

#include "engine/data/span.h"

typedef struct ZoneRules ZoneRules;

/* For a name such as Europe/Paris; NULL if the database has none. The result lasts, and threads may share it. */
const ZoneRules *zone_rules_find(Span name);
/* Both give the seconds by which the region is ahead of UTC: at an instant, and when its clocks show a time. An hour
 * that the clocks skip or repeat has the offset from before the change. */
int zone_rules_offset_at(const ZoneRules *rules, int64_t utc);
int zone_rules_offset_at_local(const ZoneRules *rules, int64_t local);
