/* What `traind COMMAND` does. Each has had its operands counted. */
#pragma once

#include "service/config.h"

bool command_serve(const Config *config, Error *error);
bool command_train(const Config *config, Error *error);
bool command_predict(const Config *config, Error *error);
