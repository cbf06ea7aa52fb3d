#!/usr/bin/env python3
"""Times PyTorch beside `gradwell bench`, and prints the ratios.

It needs only PyTorch and a built `gradwell`: no compiler, and no network.
The CPU backend meets PyTorch on the CPU. With CUDA, the GPU backend also meets PyTorch on the GPU.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

Step = Callable[[], object]

# As in `gradwell bench`: the rows that batches come from, and the length of a timed sample.
ROWS = 8192
SAMPLE_SECONDS = 0.04


def noise(*shape: int, device: str) -> torch.Tensor:
    return 2 * torch.rand(shape, device=device) - 1


def adam(tensors: int, size: int, device: str) -> Step:
    parameters = [nn.Parameter(noise(size, device=device)) for _ in range(tensors)]
    for parameter in parameters:
        parameter.grad = noise(size, device=device)
    step: Step = torch.optim.Adam(parameters, fused=True).step
    return step


def mlp(widths: list[int], batch: int, device: str, graphed: bool = False) -> Step:
    layers: list[nn.Module] = []
    for inputs, units in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, units), nn.ReLU(inplace=True)]
    model = nn.Sequential(*layers[:-1]).to(device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=graphed)
    count = max(ROWS, batch)
    features = noise(count, widths[0], device=device)
    classes = torch.arange(count, device=device) % widths[-1]
    batches = itertools.cycle(torch.randperm(count, device=device).split(batch))

    def step(rows: torch.Tensor) -> None:
        optimizer.zero_grad()
        scores = model(features.index_select(0, rows))
        torch.autograd.backward(nn.functional.cross_entropy(scores, classes.index_select(0, rows)))
        optimizer.step()

    if graphed:
        return captured(partial(step, next(batches)))
    return lambda: step(next(batches))


def captured(step: Step) -> Step:
    """A CUDA graph of the step. It replays one batch, which spares PyTorch a copy."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    # The closure keeps the step's tensors alive.
    return lambda: (graph.replay(), step)


WORKLOADS: dict[str, Callable[..., Step]] = {
    "adam-16m": partial(adam, 1, 1 << 24),
    "adam-200x1000": partial(adam, 200, 1000),
    "mlp-small": partial(mlp, [64, 64, 64, 10], 64),
    "mlp-wide": partial(mlp, [784, 256, 128, 10], 128),
    "mlp-deep": partial(mlp, [64, 64, 64, 64, 64, 10], 16384),
}


def time_pytorch(step: Step, device: str, budget: float) -> float:
    """The median seconds of a step, by the method of `gradwell bench`."""

    def timed(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            step()
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    timed(1)
    steps = 1
    while timed(steps) < SAMPLE_SECONDS:
        steps *= 2
    samples: list[float] = []
    while len(samples) < 5 or sum(samples) < budget:
        samples.append(timed(steps))
    return statistics.median(samples) / steps


def time_gradwell(binary: str, name: str, device: str, budget: float) -> Any:
    command = [binary, "bench", name, "--device", device, "--seconds", str(budget), "--json"]
    try:
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"gradwell could not be timed: {error}")
    return json.loads(done.stdout)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradwell", default="target/release/gradwell", help="the binary")
    parser.add_argument("--only", action="append", choices=list(WORKLOADS), help="a workload")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each timing")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    options = parser.parse_args()
    # Moments of dead units decay into denormals, which gradwell flushes too.
    torch.set_flush_denormal(True)

    pairs = [("cpu", "cpu", f"{torch.get_num_threads()} CPU threads")]
    if torch.cuda.is_available():
        pairs.insert(0, ("gpu", "cuda", torch.cuda.get_device_name()))
    for ours, theirs, hardware in pairs:
        print(f"{'':<24}{'gradwell':>13}{'PyTorch':>13}{'ratio':>9}")
        for name in options.only or WORKLOADS:
            peers = {name: WORKLOADS[name](theirs)}
            if theirs == "cuda" and name.startswith("mlp"):
                peers[f"{name}, CUDA graph"] = WORKLOADS[name](theirs, graphed=True)
            for title, step in peers.items():
                rows, peer_times = [], []
                for _ in range(max(options.rounds, 1)):
                    rows.append(time_gradwell(options.gradwell, name, ours, options.seconds))
                    peer_times.append(time_pytorch(step, theirs, options.seconds))
                own = statistics.median(row["seconds"] for row in rows)
                peer = statistics.median(peer_times)
                print(f"{title:<24}{own * 1e6:>10.1f} us{peer * 1e6:>10.1f} us{peer / own:>8.2f}x")
        device = rows[0]["device"]
        caveat = " (a software adapter, not a GPU)" if device["software"] else ""
        print(f"gradwell on {device['name']}{caveat}; PyTorch {torch.__version__} on {hardware}\n")


if __name__ == "__main__":
    main()
