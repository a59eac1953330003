#include "engine/families/family.h"

extern const Family NETWORK_FAMILY, LINEAR_FAMILY, GP_FAMILY, RIDGE_CLASSIFIER_FAMILY, TREES_FAMILY;
extern const Family SMOOTHING_FAMILY, SERIES_TREES_FAMILY, AUTOREGRESSION_FAMILY;

const Family *const FAMILIES[] = {&NETWORK_FAMILY,          &LINEAR_FAMILY,         &GP_FAMILY,
                                  &RIDGE_CLASSIFIER_FAMILY, &TREES_FAMILY,          &SMOOTHING_FAMILY,
                                  &SERIES_TREES_FAMILY,     &AUTOREGRESSION_FAMILY, NULL};
