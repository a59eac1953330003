/* The time zone that may follow a time of day. */
#pragma once

#include "engine/data/span.h"

typedef struct {
    int offset;      /* the seconds by which it is ahead of UTC */
    Span region;     /* Europe/Paris, whose offset depends on the date; may be empty */
    bool is_guessed; /* its abbreviation also stands for another zone */
} Zone;

/* Z, UTC, +05:30, EST or Europe/Paris. An offset decides, whatever name follows it: GMT+0100 (CET). The text must
 * have no outer spaces, and the zone borrows from it. An empty text is UTC. */
bool zone_parse(Span text, Zone *zone);
/* Converts from seconds since 1970 on the zone's clocks. NaN for NaN, and for a region that does not exist. An hour
 * that the clocks skip or repeat has the offset from before the change. */
double zone_to_utc(const Zone *zone, double local);
