/* The vertical mode: the coordinator has the target, and each party has other columns of the same people.
 *
 * Encrypting the residuals is what costs, so a pass over the rows must count. From a pass a party learns the gradient
 * of its coefficients. It divides that by its inputs' covariance, and takes the part that is orthogonal to its earlier
 * directions. It sends each key's score along that direction, and the coordinator takes those as one more input of its
 * own regression, which it solves exactly. The party's coefficients are its directions, each times that input's
 * coefficient, its *step*. This is subspace optimisation (Narkiss and Zibulevsky, 2005) with every direction kept: it
 * needs few passes, and never more than a party has inputs.
 *
 *   type         the coordinator sends                              the party replies
 *   offer_keys   {key, keeps_case, keeps_zeros}                     {keeps_case, keeps_zeros, ambiguous}, sorted tags
 *   intersect    blinded keys                                       the same under its secret
 *   begin        {modulus, training}, positions among the tags      {passes, most_passes, has_levels}
 *   residuals    {first}, some ciphertexts                          after the last of them, its masked gradient
 *   gradient     {unit, penalty, curvature}, that decrypted, steps  {has_more}, scores along its new direction
 *   replay       {pass}                                             the same, for a direction that it has already
 *   finish       steps                                              nothing; it keeps each key's score
 *   recall_keys  nothing                                            as offer_keys, for a prediction
 *   score        positions                                          their scores
 *
 * Positions are int32, and steps and scores float64. A party saves each direction before it replies, and all arithmetic
 * is exact or in the order of one side's own rows. So after a kill the coordinator starts over, has the directions
 * replayed, and gets the same bits. A party whose process is new replies {is_new: true}, and the coordinator starts
 * over then too. */
#pragma once

#include "api/vertical_limits.h"
#include "service/federation/message.h"

enum {
    VERTICAL_LEAST_ROWS = 10, /* behind each number of a gradient */
    /* Each takes a few seconds at most, so that a job can be stopped between two messages. */
    VERTICAL_MESSAGE_POINTS = 32768,
    VERTICAL_MESSAGE_CIPHERTEXTS = 1024,
};

/* How many items of this size the payload has; −1, with an error, unless that is from `least` to `most`. */
int64_t payload_count(const Message *message, size_t item_bytes, int64_t least, int64_t most, Error *error);
/* False, with an error, unless all are finite and far from overflowing. */
bool payload_check_numbers(const double *numbers, int64_t count, Error *error);
