"""Whole jobs against PyTorch, for the layers and the precisions that training.py leaves out.

A name that ends in _bf16 is raced against PyTorch's autocast, and only where the processor has AVX-512 BF16.
"""

import argparse
import statistics
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from shared import CORES, as_npz, judge, timed
from shared.peer import torch_training
from shared.workloads import WORKLOADS, Workload, conv, dense

from harness import Server

POOL_1D, POOL_2D = {"type": "global_average_pooling1d"}, {"type": "global_average_pooling2d"}


def relu_conv(filters: int, size: int = 3, **fields: object) -> dict:
    return conv(filters, size, activation="relu", **fields)


def conv1d(filters: int, size: int, **fields: object) -> dict:
    return relu_conv(filters, size, type="conv1d", **fields)


def pictures(*layers: dict) -> Workload:
    return Workload((32, 32, 3), [*layers, POOL_2D, *dense(4)], 32, 8, floor=1.5)


def sequences(shape: tuple[int, int], *layers: dict, floor: float | None = 1.5) -> Workload:
    return Workload(shape, [*layers, POOL_1D, *dense(4)], 32, 16, floor=floor)


def transformer_block(width: int, heads: int) -> list[dict]:
    attention = {"type": "multi_head_attention", "num_heads": heads, "key_dim": width // heads}
    return [attention, {"type": "layer_normalization"}, *dense(4 * width, width)]


CASES = {
    "depthwise": pictures(relu_conv(64), relu_conv(64, groups=64), relu_conv(128, 1), relu_conv(128, groups=128)),
    "depthwise_odd": pictures(
        relu_conv(40), relu_conv(80, 5, groups=40), relu_conv(80, groups=80, strides=2), relu_conv(80, 7, groups=80)
    ),
    "depthwise_1d": sequences((512, 6), conv1d(48, 9, groups=6), conv1d(48, 15, groups=48), conv1d(64, 1)),
    "grouped": pictures(relu_conv(64, strides=2), *(relu_conv(128, groups=groups) for groups in (16, 32, 16, 4))),
    "conv1d": sequences((256, 6), conv1d(32, 7), conv1d(64, 5)),
    "wide_dense": Workload((1024,), dense(2048, 2048, 4), 512, 4, floor=1.1),
    "float64": Workload((200,), dense(256, 256, 4), 128, 128, floor=1.2),
    "mlp_bf16": replace(WORKLOADS["mlp"], floor=None),
    "wide_dense_bf16": Workload((1024,), dense(2048, 2048, 4), 512, 4),
    "resnet_bf16": replace(WORKLOADS["resnet"], floor=None),
    "transformer_bf16": sequences((64, 256), *transformer_block(256, 4), floor=None),
}


def race(server: Server, name: str, options: argparse.Namespace) -> bool:
    workload, dtype, is_bf16 = CASES[name], "float64" if name == "float64" else "float32", name.endswith("_bf16")
    arrays = workload.arrays()
    arrays["x"] = arrays["x"].astype(dtype)
    dataset = server.upload(as_npz(**arrays))["id"]
    torch.set_default_dtype(getattr(torch, dtype))
    precision = partial(torch.autocast, "cpu") if is_bf16 else nullcontext
    step, batches = torch_training(torch, workload, arrays, "cpu", torch.channels_last, precision=precision)

    def peer(epochs: int) -> None:
        for batch in batches * epochs:
            step(*batch)

    peer(1)
    epochs = max(1, round(options.seconds / timed(peer, 1)[0]))
    spec = {**workload.spec(dataset, epochs, CORES), "device": "cpu", "dtype": dtype, "bf16": is_bf16}
    pairs = [(timed(server.train, spec)[0], timed(peer, epochs)[0]) for _ in range(options.rounds)]
    print(f"{name}: {epochs * workload.rows / statistics.median(ours for ours, _ in pairs):,.0f} rows/s")
    return judge("  speed over PyTorch's", [theirs / ours for ours, theirs in pairs], at_least=workload.floor)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="of each of the peer's rounds")
    options = parser.parse_args()
    torch.set_num_threads(CORES)
    torch.set_flush_denormal(True)
    server = Server()
    try:
        has_bf16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
        names = [name for name in options.cases if has_bf16 or not name.endswith("_bf16")]
        return not all([race(server, name, options) for name in names])
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
