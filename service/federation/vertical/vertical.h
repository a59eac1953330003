/* The vertical mode, as the rest of the service sees it. protocol.h says how it works. */
#pragma once

#include "service/federation/modes.h"

extern const FederationMode VERTICAL_MODE;
