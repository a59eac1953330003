/* Decides when a thread that helps another, its driver, does more harm than good and should rest.
 *
 * A helper keeps a balance of the time that it has saved and the time that it has cost. In debt, it rests for many
 * times that debt, which bounds what its next try can lose. On cores of their own, helpers cost nothing and never rest.
 * All times are in seconds. */
#pragma once

/* Sharing work makes it slower, as its data moves between cores, so a second of help saves less than one. */
#define BACKOFF_SAVED_SHARE 0.5

/* Zeroed at first. */
typedef struct {
    double balance;
    int failures; /* the rests since the balance was last full */
} Backoff;

/* Enters for how long the helper has worked and what it has cost, and returns for how long it should now rest. */
double backoff_rest_seconds(Backoff *backoff, double worked, double cost);

/* What a driver has lost to other threads on its core. Zeroed at first. */
typedef struct {
    double tolerated; /* of its recent losses */
} DriverLoss;

/* Enters a period, and returns what was lost in it beyond the usual. That is the helpers' cost, since without them the
 * driver might have had a core to itself. */
double backoff_unusual_loss(DriverLoss *loss, double period, double lost);
