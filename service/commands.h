/* What `traind COMMAND` does. Each has had its operands counted. */
#pragma once

#include "service/config.h"

bool command_serve(const Config *config, Error *error);
bool command_train(const Config *config, Error *error);
bool command_predict(const Config *config, Error *error);
bool command_pull(const Config *config, Error *error);
bool command_backup(const Config *config, Error *error);
bool command_check(const Config *config, Error *error);
bool command_restore(const Config *config, Error *error);
bool command_recover(const Config *config, Error *error);
bool command_move_database(const Config *config, Error *error);
