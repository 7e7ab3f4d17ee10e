"""A transformer encoder in plain JAX, served and trained."""

import os

import jax
import jax.numpy as jnp
import numpy as np

from jobs import Job

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or the first worker takes most of the card

LAYERS, WIDTH, HEADS, CLASSES = 6, 768, 12, 1000
Weights = dict[str, jax.Array]
Model = tuple[Weights, jax.Array]


def noise(*shape: int, scale: float = 1) -> jax.Array:
    values = np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)
    return jax.device_put(values * scale, jax.devices("gpu")[0])


def create() -> Model:
    shapes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
    layers = {
        name: noise(LAYERS, rows * WIDTH, columns * WIDTH, scale=0.02)
        for name, (rows, columns) in shapes.items()
    }
    return layers, noise(WIDTH, CLASSES, scale=0.02)


def encode(state: jax.Array, layer: Weights) -> tuple[jax.Array, None]:
    heads = (jax.nn.standardize(state) @ layer["qkv"]).reshape(*state.shape[:2], 3 * HEADS, -1)
    attended = jax.nn.dot_product_attention(*jnp.split(heads, 3, axis=2))
    state += attended.reshape(state.shape) @ layer["out"]
    return state + jax.nn.gelu(jax.nn.standardize(state) @ layer["up"]) @ layer["down"], None


def logits(model: Model, patches: jax.Array) -> jax.Array:
    layers, head = model
    return jax.lax.scan(encode, patches, layers)[0].mean(axis=1) @ head


def jax_classify() -> Job:
    """Labels one input. Only the label is compared: XLA's autotuner may change the last bits."""
    model, patches = create(), noise(1, 256, WIDTH)
    label = jax.jit(lambda *inputs: logits(*inputs).argmax())
    return lambda: int(label(model, patches))


def jax_train() -> Job:
    """A step of gradient descent on 16 inputs."""
    model, patches = create(), noise(16, 256, WIDTH)

    def loss(weights: Model, inputs: jax.Array) -> jax.Array:
        return -jax.nn.log_softmax(logits(weights, inputs)).diagonal().mean()

    def descend(weights: Model, inputs: jax.Array) -> tuple[Model, jax.Array]:
        value, slopes = jax.value_and_grad(loss)(weights, inputs)
        return jax.tree.map(lambda weight, slope: weight - 1e-3 * slope, weights, slopes), value

    compiled = jax.jit(descend, donate_argnums=0)

    def learn() -> float:
        nonlocal model
        model, value = compiled(model, patches)
        return float(value)

    return learn
