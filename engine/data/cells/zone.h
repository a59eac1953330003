/* The time zone that may follow a time of day. */
#pragma once

#include "engine/data/zone_rules.h"

typedef struct {
    int offset;             /* the seconds by which it is ahead of UTC */
    const ZoneRules *rules; /* for a region such as Europe/Paris, whose offset depends on the date; may be NULL */
    bool is_guessed;        /* its abbreviation also stands for another zone */
} Zone;

/* Z, UTC, +05:30, EST or Europe/Paris. An offset decides, whatever name follows it: GMT+0100 (CET). The text must
 * have no outer spaces. An empty text is UTC. */
bool zone_parse(Span text, Zone *zone);
/* Its offset at some finite seconds since 1970: in UTC, and on its own clocks. See zone_rules.h. */
int zone_offset_at(const Zone *zone, double utc);
int zone_offset_at_local(const Zone *zone, double local);
