/* A job's folds share one set of encoders, fitted on all the rows. None of them reads the target. But a held-out row
 * can be what gets its own level or word an input, which a new row never could. */
#pragma once

#include "engine/prepare/prepared.h"

/* The feed for a fold's validation rows. They lose each level and each word that would have no input if the encoders
 * were fitted on the fold's training rows. It lives in the arena, and borrows from `feed`; NULL on error. */
const Source *fold_feed(const Source *feed, const Features *features, const Fold *fold, const char *scratch_folder,
                        Arena *arena, Error *error);
