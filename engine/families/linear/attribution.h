/* A linear model's Shapley values are its terms, less their means. */
#pragma once

#include "engine/families/family.h"

void linear_open_attributor(Attributor *attributor, const Source *background, int64_t rows, Arena *arena);
void linear_attribute(const Attributor *attributor, const Source *feed, const double *direction, double *by_encoder);
