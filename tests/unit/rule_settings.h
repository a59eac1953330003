/* Every rule that works element by element, in each of its forms, as the members of a spec's optimizer. */
#pragma once

static const char *const RULE_SETTINGS[] = {
    "'type': 'sgd'",
    "'type': 'sgdw', 'momentum': 0.8",
    "'type': 'sgdw', 'momentum': 0.8, 'nesterov': true",
    "'type': 'nesterov_momentum_sgd'",
    "'type': 'rmsprop', 'rho': 0.9, 'epsilon': 0.01",
    "'type': 'adagrad', 'epsilon': 0.01",
    "'type': 'adam', 'beta_1': 0.8, 'epsilon': 0.01",
    "'type': 'adamw', 'beta_2': 0.9, 'epsilon': 0.01",
    "'type': 'adamw', 'beta_2': 0.5, 'epsilon': 0.01, 'amsgrad': true",
    "'type': 'nadamw', 'epsilon': 0.01",
};
