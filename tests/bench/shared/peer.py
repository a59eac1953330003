"""Trains a workload in PyTorch or JAX, in a process of its own, and prints {"rate", "megabytes"}.

    python -m shared.peer WORKLOAD torch|jax THREADS SECONDS

The peer gets every favour: batches that are ready in memory, fused optimizers, channels last, no denormals, a whole
epoch in one compiled loop for JAX, and a clock that starts after the warm-up.
"""

import contextlib
import json
import os
import resource
import sys
import time

from shared.workloads import WORKLOADS


def torch_layer(torch, layer, x, steps_axis):
    """A module or a function for one of our layers, given a sample of its input."""
    kind, nn = layer["type"], torch.nn
    if kind == "dense":
        return nn.Linear(x.shape[-1], layer["units"])
    if kind in ("conv1d", "conv2d"):
        size, stride, groups = layer["kernel_size"], layer.get("strides", 1), layer.get("groups", 1)
        module = {"conv1d": nn.Conv1d, "conv2d": nn.Conv2d}[kind]
        return module(x.shape[1], layer["filters"], size, stride, size // 2, 1, groups, layer.get("use_bias", True))
    if kind == "multi_head_attention":
        return nn.MultiheadAttention(x.shape[-1], layer["num_heads"], batch_first=True)
    if kind == "layer_normalization":
        return nn.LayerNorm(x.shape[-1])
    if kind == "lstm":
        return nn.LSTM(x.shape[-1], layer["units"], batch_first=True)
    if kind == "batch_normalization":
        return nn.BatchNorm2d(x.shape[1])
    return {
        "activation": nn.Identity(),
        "add": torch.add,
        "flatten": lambda pictures: pictures.permute(0, 2, 3, 1).flatten(1),
        "global_average_pooling1d": lambda sequences: sequences.mean(steps_axis),
        "global_average_pooling2d": lambda pictures: pictures.mean((2, 3)),
        "max_pooling2d": nn.MaxPool2d(2),
    }[kind]


def torch_training(torch, workload, arrays, device, layout, is_capturable=False, precision=contextlib.nullcontext):
    """Returns a function that takes one step on a batch, and the batches. The forward pass runs in `precision()`."""
    x, y = torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["y"])
    x = x.permute(0, 3, 1, 2).contiguous(memory_format=layout) if x.dim() == 4 else x
    steps_axis = 2 if workload.layers[0]["type"] == "conv1d" else 1
    x = x.transpose(1, 2).contiguous() if steps_axis == 2 else x
    built = []

    def forward(value):
        named = {}
        for index, layer in enumerate(workload.layers):
            inputs = [named[name] for name in layer["inputs"]] if "inputs" in layer else [value]
            if index == len(built):
                built.append(torch_layer(torch, layer, inputs[0], steps_axis))
            if layer["type"] == "multi_head_attention":
                value = built[index](value, value, value, need_weights=False)[0]
            else:
                value = built[index](*inputs)
            value = value[0][:, -1] if layer["type"] == "lstm" else value
            value = named[layer.get("name")] = value.relu_() if "activation" in layer else value
        return value

    forward(x[:2])
    model = torch.nn.ModuleList(part for part in built if isinstance(part, torch.nn.Module))
    parameters = model.to(device, memory_format=layout).parameters()
    if workload.rule == "adamw":
        optimizer = torch.optim.AdamW(parameters, fused=True, capturable=is_capturable)
    else:
        nesterov = workload.rule == "nesterov"
        optimizer = torch.optim.SGD(parameters, 0.01, momentum=0.9 * nesterov, nesterov=nesterov, fused=True)

    def step(inputs, labels):
        optimizer.zero_grad()
        with precision():
            loss = torch.nn.functional.cross_entropy(forward(inputs), labels)
        loss.backward()
        optimizer.step()

    return step, list(zip(x.to(device).split(workload.batch), y.to(device).split(workload.batch)))


def torch_epoch(workload, arrays, threads):
    import torch

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    step, batches = torch_training(torch, workload, arrays, "cpu", torch.channels_last)

    def epoch():
        for batch in batches:
            step(*batch)

    return epoch


def jax_epoch(workload, arrays, _threads):
    """For dense layers only."""
    import jax
    import optax

    widths, key = [*workload.shape, *(layer["units"] for layer in workload.layers)], jax.random.key(0)
    initialise = jax.nn.initializers.glorot_uniform()
    variables = [(initialise(key, shape), jax.numpy.zeros(shape[1])) for shape in zip(widths, widths[1:])]
    rule = optax.adamw(1e-3, weight_decay=0.01) if workload.rule == "adamw" else optax.sgd(0.01)

    def loss(variables, x, y):
        for layer, (kernel, bias) in zip(workload.layers, variables):
            x = jax.nn.relu(x @ kernel + bias) if "activation" in layer else x @ kernel + bias
        return optax.softmax_cross_entropy_with_integer_labels(x, y).mean()

    def step(state, batch):
        value, gradient = jax.value_and_grad(loss)(state[0], *batch)
        moves, memory = rule.update(gradient, state[1], state[0])
        return (optax.apply_updates(state[0], moves), memory), value

    cut = (workload.batches, workload.batch)
    batches = jax.device_put((arrays["x"].reshape(*cut, -1), arrays["y"].reshape(cut)))
    scan = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches)[0], donate_argnums=0)
    states = [(variables, jax.jit(rule.init)(variables))]
    return lambda: states.append(jax.block_until_ready(scan(states.pop(), batches)))


def main(name, framework, threads, seconds):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(threads)])  # JAX counts its threads from this
    workload = WORKLOADS[name]
    arrays = workload.arrays()
    epoch = {"torch": torch_epoch, "jax": jax_epoch}[framework](workload, arrays, int(threads))
    epoch()
    epochs, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < float(seconds):
        epoch()
        epochs += 1
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 - arrays["x"].nbytes / 2**20
    print(json.dumps({"rate": epochs * workload.rows / elapsed, "megabytes": megabytes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
