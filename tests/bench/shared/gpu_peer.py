"""A workload in PyTorch at its best on a GPU: the whole step as a CUDA graph, in TF32 and in bf16.

It gets every favour: batches that are ready there, fused optimizers, cuDNN's timed search with all its algorithms, and
the faster of the two layouts for pictures. Where PyTorch has no GPU it runs on the CPU, with no graph, which only tries
the plumbing.
"""

import functools
import itertools
import time

from shared.minilm import TextWorkload
from shared.peer import torch_training

WARM_UP_STEPS, STEPS_PER_LOOK = 3, 10


def captured(torch, step, batch):
    """The whole step as one graph, which each batch is copied into."""
    places = [tensor.clone() for tensor in batch]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(*places)

    def replay(*tensors):
        for place, tensor in zip(places, tensors):
            place.copy_(tensor)
        graph.replay()

    replay.step = step  # the graph holds only the addresses of the model's tensors
    return replay


def prepare(torch, workload, arrays, layout, uses_bf16):
    """Returns a function from seconds to rows a second."""
    has_gpu = torch.cuda.is_available()
    device = "cuda" if has_gpu else "cpu"
    precision = functools.partial(torch.autocast, device, torch.bfloat16, enabled=uses_bf16, cache_enabled=False)
    if isinstance(workload, TextWorkload):
        step, batches = workload.torch_training(torch, arrays, device, has_gpu, precision)
    else:
        step, batches = torch_training(torch, workload, arrays, device, layout, has_gpu, precision)
    synchronize = torch.cuda.synchronize if has_gpu else torch.cpu.synchronize
    if has_gpu:
        # A capture wants its warm-up on a stream of its own.
        synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for batch in batches[:WARM_UP_STEPS]:
                step(*batch)
        synchronize()
        step = captured(torch, step, batches[0])
    coming = itertools.cycle(batches)

    def rate(seconds):
        steps, began = 0, time.perf_counter()
        while time.perf_counter() - began < seconds:
            for batch in itertools.islice(coming, STEPS_PER_LOOK + steps // 2):
                step(*batch)
                steps += 1
            synchronize()
        return steps * workload.batch / (time.perf_counter() - began)

    return rate


def peer_rates(workload, arrays):
    """Returns {"tf32", "bf16"}, each a function from seconds to rows a second."""
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.benchmark = True
    layouts = [torch.channels_last, torch.contiguous_format][: 2 if arrays["x"].ndim == 4 else 1]

    def fastest(uses_bf16):
        rates = [prepare(torch, workload, arrays, layout, uses_bf16) for layout in layouts]
        return max(rates, key=lambda rate: rate(0.1))

    return {"tf32": fastest(uses_bf16=False), "bf16": fastest(uses_bf16=True)}
