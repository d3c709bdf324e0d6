"""One hidden layer of ReLU units, with or without a linear skip, and its gradient."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
LAYERS = ("w1", "b1", "w2", "b2", "skip")


class Network:
    """`layers` are views of `vector`, so a step or an average is one operation, done in place."""

    def __init__(self, layers: Mapping[str, Floats]) -> None:
        names = [name for name in LAYERS if name in layers]
        self.vector: Floats = np.concatenate([layers[name].ravel() for name in names], dtype=np.float32)
        parts = np.split(self.vector, np.cumsum([layers[name].size for name in names[:-1]]))
        self.layers = {name: part.reshape(layers[name].shape) for name, part in zip(names, parts, strict=True)}
        self.head = self.vector[layers["w1"].size + layers["b1"].size :]  # the weights on which outputs depend linearly

    @classmethod
    def random(
        cls, inputs: int, hidden: int, outputs: int, rng: "np.random.Generator", skip: bool = False
    ) -> "Network":
        """Its outputs start at zero."""
        shapes = {"b1": (hidden,), "w2": (hidden, outputs), "b2": (outputs,), "skip": (inputs, outputs)}
        zeros = {name: np.zeros(shape) for name, shape in shapes.items() if skip or name != "skip"}
        return cls({"w1": rng.normal(0, inputs**-0.5, (inputs, hidden)), **zeros})

    def copy(self) -> "Network":
        return Network(self.layers)

    def hidden(self, rows: Floats) -> Floats:
        return np.maximum(rows @ self.layers["w1"] + self.layers["b1"], 0)

    def __call__(self, rows: Floats) -> Floats:
        layers = self.layers
        outputs = self.hidden(rows) @ layers["w2"] + layers["b2"]
        return outputs + rows @ layers["skip"] if "skip" in layers else outputs

    def gradient(self, rows: Floats, weights: Floats) -> Floats:
        """Of `(self(rows) * weights).sum()`, laid out like `vector`."""
        hidden = self.hidden(rows)
        back = (weights @ self.layers["w2"].T) * (hidden > 0)
        parts = [rows.T @ back, back.sum(0), hidden.T @ weights, weights.sum(0)]
        if "skip" in self.layers:
            parts.append(rows.T @ weights)
        return np.concatenate([part.ravel() for part in parts])


def length(vector: Floats) -> float:
    """Infinite if it overflows."""
    return float(np.vdot(vector, vector)) ** 0.5  # type: ignore[no-any-return]


def pack(vector: Floats) -> bytes:
    return vector.astype("<f4").tobytes()


def unpack(content: bytes) -> Floats:
    return np.frombuffer(content, "<f4")
