"""Writes networks.json beside this file: outputs, gradients and Adam steps from PyTorch, in float64.

Weights, targets and the dense pictures come from `noise`, which src/nn/tests.rs repeats, so only results are stored.
"""

import json
import math
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))
from benches.peers.river import river_images  # noqa: E402

STEPS, SAMPLES = 5, 16


def noise(stream: int, *shape: int) -> Any:
    """Numbers from -1 to 1 that a float32 holds exactly."""
    word = (torch.arange(math.prod(shape)) * 2654435761 + stream * 40503 + 12345) % 2**32
    word = (word ^ word >> 15) * 506952113 % 2**32
    return ((word >> 8).double() / 2**23 - 1).reshape(shape)


def cnn() -> Any:
    first = [nn.Conv2d(1, 6, 7, stride=3), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(6, 12, 4), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(432, 216), nn.ReLU(), nn.Linear(216, 4))


def mlp(states: int) -> Any:
    return nn.Sequential(nn.Linear(states, 24), nn.ReLU(), nn.Linear(24, 12), nn.ReLU(), nn.Linear(12, 4))


def digest(tensor: Any) -> list[float]:
    """The root mean square, a random projection that every entry enters, and evenly spaced entries."""
    flat = tensor.detach().flatten()
    spaced = flat[[index * len(flat) // SAMPLES for index in range(SAMPLES)]]
    numbers = [flat.square().mean().sqrt(), flat @ noise(99, len(flat)) / math.sqrt(len(flat)), *spaced]
    return [float(f"{number:.8g}") for number in numbers]


def fit(network: Any, inputs: Any) -> dict[str, Any]:
    weights = list(network.double().parameters())
    for index, tensor in enumerate(weights):
        scale = 2 / math.sqrt(tensor[0].numel()) if tensor.dim() > 1 else 0.1
        tensor.data = (noise(index, *tensor.shape) * scale).float().double()
    first = [tensor.detach().clone() for tensor in weights]
    targets, adam = 8 * noise(50, len(inputs), 4), torch.optim.Adam(weights, 1e-3, eps=1e-7)
    results = {"outputs": [digest(network(inputs))]}
    for _ in range(STEPS):
        adam.zero_grad()
        nn.functional.mse_loss(network(inputs), targets).backward()
        results.setdefault("gradients", [digest(tensor.grad) for tensor in weights])
        adam.step()
    return results | {"moves": [digest(after - before) for after, before in zip(weights, first, strict=True)]}


if __name__ == "__main__":
    # The goal, which is the last state, has no actions to fit.
    cases = {
        "river": fit(cnn(), torch.as_tensor(river_images(10))[:-1, None].double()),
        "dense": fit(cnn(), nn.functional.pad(noise(60, 8, 1, 94, 94), (0, 6, 0, 6))),
        "mlp": fit(mlp(100), torch.eye(100)[:-1].double()),
    }
    lines = [f"{json.dumps(name)}: {json.dumps(results)}" for name, results in cases.items()]
    (HERE / "networks.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
