#include "engine/families/family.h"

extern const Family NETWORK_FAMILY, LINEAR_FAMILY, GP_FAMILY, TREES_FAMILY;

const Family *const FAMILIES[] = {&NETWORK_FAMILY, &LINEAR_FAMILY, &GP_FAMILY, &TREES_FAMILY, NULL};
