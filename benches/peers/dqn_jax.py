"""Baseline: the CNN DQN training step the PureJaxRL way (jit, vmap over runs), on CPU or GPU.

usage: python -m benches.peers.dqn_jax [--runs 4] [--steps 20]
One step of one run: 100 transitions, target forward, online forward and backward, Adam, all in f32.
Prints one JSON line. Compilation is left out of the time.
"""

import argparse
import json
import math
import time
from typing import Any

import jax
import jax.numpy as jnp
import optax

from .river import river_images

GAMMA, ALPHA, BATCH = 0.99, 0.1, 100
SHAPES = [(7, 7, 1, 6), (6,), (4, 4, 6, 12), (12,), (432, 216), (216,), (216, 4), (4,)]

p = argparse.ArgumentParser()
p.add_argument("--runs", type=int, default=4)
p.add_argument("--steps", type=int, default=20)
args = p.parse_args()
images, adam = jnp.asarray(river_images(10))[..., None], optax.adam(1e-3, eps=1e-7)


def block(x: Any, kernel: Any, bias: Any, stride: Any) -> Any:
    x = jax.lax.conv_general_dilated(x, kernel, (stride, stride), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    n, h, w, c = x.shape
    return jax.nn.relu(x[:, : h // 2 * 2, : w // 2 * 2].reshape(n, h // 2, 2, w // 2, 2, c).max((2, 4)) + bias)


def q_values(w: Any, x: Any) -> Any:
    x = block(block(x, w[0], w[1], 3), w[2], w[3], 1).reshape(len(x), -1)
    return jax.nn.relu(x @ w[4] + w[5]) @ w[6] + w[7]


def loss(w: Any, frozen: Any, lam: Any, key: Any) -> Any:
    s, t, action = jax.random.randint(key, (3, BATCH), 0, 100)
    q = q_values(w, images[s])[jnp.arange(BATCH), action % 4]
    target = -1 + GAMMA * q_values(frozen, images[t]).max(1)
    y = jnp.logaddexp(lam * q + math.log(1 - ALPHA), lam * target + math.log(ALPHA)) / lam
    return ((jax.lax.stop_gradient(y) - q) ** 2).mean()


@jax.jit
@jax.vmap
def step(w: Any, frozen: Any, moments: Any, lam: Any, key: Any) -> Any:
    key, draw = jax.random.split(key)
    updates, moments = adam.update(jax.grad(loss)(w, frozen, lam, draw), moments)
    return optax.apply_updates(w, updates), frozen, moments, lam, key


w = [0.05 * jax.random.normal(jax.random.key(i), (args.runs, *shape)) for i, shape in enumerate(SHAPES)]
state = w, w, jax.vmap(adam.init)(w), jnp.full(args.runs, -0.5), jax.random.split(jax.random.key(9), args.runs)
state = jax.block_until_ready(step(*step(*state)))
began = time.perf_counter()
for _ in range(args.steps):
    state = step(*state)
jax.block_until_ready(state)
seconds = time.perf_counter() - began
print(
    json.dumps(
        {
            "device": str(jax.devices()[0]),
            "runs": args.runs,
            "work": args.runs * args.steps,
            "seconds": seconds,
            "per_second": args.runs * args.steps / seconds,
        }
    )
)
