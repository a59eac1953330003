#include "engine/families/network/optim/basis.h"

double basis_spread_at(const Basis *basis, int64_t element) {
    return element < basis->inputs * basis->outputs ? basis->spreads[element / basis->outputs] : 1;
}

void basis_enter(const Basis *basis, double *variables) {
    double *bias = variables + basis->inputs * basis->outputs;
    for (int64_t input = 0; input < basis->inputs; input++) {
        for (int64_t output = 0; output < basis->outputs; output++, variables++) {
            if (basis->centers) bias[output] += basis->centers[input] * *variables;
            *variables *= basis->spreads[input];
        }
    }
}

void basis_leave(const Basis *basis, double *point) {
    double *bias = point + basis->inputs * basis->outputs;
    for (int64_t input = 0; input < basis->inputs; input++) {
        for (int64_t output = 0; output < basis->outputs; output++, point++) {
            *point /= basis->spreads[input];
            if (basis->centers) bias[output] -= basis->centers[input] * *point;
        }
    }
}

void basis_enter_gradient(const Basis *basis, double *gradient) {
    const double *bias = gradient + basis->inputs * basis->outputs;
    for (int64_t input = 0; input < basis->inputs; input++) {
        for (int64_t output = 0; output < basis->outputs; output++, gradient++) {
            if (basis->centers) *gradient -= basis->centers[input] * bias[output];
            *gradient /= basis->spreads[input];
        }
    }
}
