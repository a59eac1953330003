"""PyTorch's modules in NumPy, from its documented formulas. Each takes the state dict and the module's name."""

import numpy


def per_channel(vector, x):
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def linear(state, name, x):
    return x @ state[f"{name}.weight"].T + state[f"{name}.bias"]


def window_at(cell, lengths, stride=1):
    return (..., *(slice(start, start + (length - 1) * stride + 1, stride) for start, length in zip(cell, lengths)))


def convolve(state, name, x, groups=1):
    weight = state[f"{name}.weight"]
    lengths = [length - size + 1 for length, size in zip(x.shape[2:], weight.shape[2:])]
    y = 0
    for cell in numpy.ndindex(*weight.shape[2:]):
        seen = x[window_at(cell, lengths)].reshape(len(x), groups, weight.shape[1], -1)
        y = y + weight[(..., *cell)].reshape(groups, -1, weight.shape[1]) @ seen
    return y.reshape(len(x), -1, *lengths) + per_channel(state[f"{name}.bias"], x)


def convolve_transposed(state, name, x, stride):
    weight = state[f"{name}.weight"]
    lengths = [(length - 1) * stride + size for length, size in zip(x.shape[2:], weight.shape[2:])]
    y = numpy.zeros((len(x), weight.shape[1], *lengths))
    for cell in numpy.ndindex(*weight.shape[2:]):
        y[window_at(cell, x.shape[2:], stride)] += numpy.einsum("nihw,io->nohw", x, weight[(..., *cell)])
    return y + per_channel(state[f"{name}.bias"], x)


def batch_norm(state, name, x):
    mean, variance, weight, bias = (
        per_channel(state[f"{name}.{part}"], x) for part in ["running_mean", "running_var", "weight", "bias"]
    )
    return (x - mean) / numpy.sqrt(variance + 1e-3) * weight + bias


def layer_norm(state, name, x):
    standard = (x - x.mean(-1, keepdims=True)) / numpy.sqrt(x.var(-1, keepdims=True) + 1e-3)
    return standard * state[f"{name}.weight"] + state[f"{name}.bias"]


def sigmoid(x):
    return 1 / (1 + numpy.exp(-x))


def rnn_step(of_input, of_state, h, c):
    return numpy.tanh(of_input + of_state), c


def lstm_step(of_input, of_state, h, c):
    i, f, g, o = numpy.split(of_input + of_state, 4, -1)
    c = sigmoid(f) * c + sigmoid(i) * numpy.tanh(g)
    return sigmoid(o) * numpy.tanh(c), c


def gru_step(of_input, of_state, h, c):
    r, z, _ = numpy.split(sigmoid(of_input + of_state), 3, -1)
    n = numpy.tanh(numpy.split(of_input, 3, -1)[2] + r * numpy.split(of_state, 3, -1)[2])
    return (1 - z) * n + z * h, c


def recur(state, name, x, step, ending=""):
    """Batch first; gives every step's state."""
    parts = ["weight_ih", "bias_ih", "weight_hh", "bias_hh"]
    weight_ih, bias_ih, weight_hh, bias_hh = (state[f"{name}.{part}_l0{ending}"] for part in parts)
    h = c = numpy.zeros((len(x), weight_hh.shape[1]))
    states = []
    for time in range(x.shape[1]):
        h, c = step(x[:, time] @ weight_ih.T + bias_ih, h @ weight_hh.T + bias_hh, h, c)
        states.append(h)
    return numpy.stack(states, 1)


def recur_both_ways(state, name, x, step):
    backward = recur(state, name, x[:, ::-1], step, "_reverse")[:, ::-1]
    return numpy.concatenate([recur(state, name, x, step), backward], -1)
