/* The other spellings that the training data had for an encoder's levels, which an exported model must know too. */
#pragma once

#include "engine/prepare/encoders/encoder.h"

/* Adds those of one dataset to the record of a `one_hot` encoder, as "spellings": {texts, paddings, has_too_many}.
 * They change no prediction. The texts are an object's keys, and the paddings are [[before, after]]. */
void known_spellings_record(const Encoder *encoder, json_t *record, const Dataset *dataset);
