/* Finds the class of each picture in an archive from the folders that it lies in. */
#pragma once

#include "engine/data/import.h"

/* Adds the columns `label` and `file`, as far as they are of use. `names` are the pictures', each with its NUL. */
bool picture_labels_add(Import *import, Span names);
