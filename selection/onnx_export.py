"""Converts a BERT-style encoder's safetensors to an int8 ONNX model, which is three times as fast.

Most embedding models are published without an ONNX file, and the usual exporters need PyTorch.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file  # Reads bfloat16 once onnx has been imported.

_CONTRIB = "com.microsoft"  # ONNX Runtime's own operators.


def export(weights: Path, config: dict[str, Any], *, first_token: bool, to: Path) -> None:
    """Write an ONNX model that maps `input_ids` to every token's vector, or only the first token's.

    The weights go in a separate file, which is mapped into memory. Processes therefore share the
    word embeddings, and read only the rows that they use.
    """
    graph = _Graph(load_file(weights), config)
    hidden = graph.embeddings()
    layers = config["num_hidden_layers"]
    for number in range(layers):
        only_first = first_token and number == layers - 1
        hidden = graph.layer(hidden, f"encoder.layer.{number}", only_first=only_first)
    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])
    vectors = helper.make_tensor_value_info(hidden, TensorProto.FLOAT, None)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "encoder", [ids], [vectors], graph.constants),
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(_CONTRIB, 1)],
        ir_version=9,
    )
    onnx.save(model, to, save_as_external_data=True, location="weights")


class _Graph:
    """Builds an ONNX graph. Each method adds nodes, and returns the name of their output."""

    def __init__(self, tensors: dict[str, NDArray[Any]], config: dict[str, Any]) -> None:
        self._tensors, self._config = tensors, config
        self._ranges: dict[str, NDArray[np.float32]] = {}  # Each channel's usual size, by output.
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def embeddings(self) -> str:
        table = self._tensors["embeddings.word_embeddings.weight"]
        parts = [_quantize(part, limit=127) for part in np.array_split(table, 64)]  # Spares memory.
        rows, scales = (np.concatenate(each) for each in zip(*parts, strict=True))
        words = self._node("Cast", self._node("Gather", rows, "input_ids"), to=TensorProto.FLOAT)
        words = self._node("Mul", words, self._node("Gather", scales, "input_ids"))
        # RoBERTa counts positions from after its padding token.
        start = 0 if self._config["model_type"] == "bert" else self._config["pad_token_id"] + 1
        positions = self._float("embeddings.position_embeddings.weight")[start:]
        positions += self._float("embeddings.token_type_embeddings.weight")[0]
        length = self._node("Shape", "input_ids", start=1)
        used = self._node("Slice", positions, np.array([0]), length)
        return self._norm(words, used, "embeddings")

    def layer(self, hidden: str, name: str, *, only_first: bool) -> str:
        keys = self._dense(hidden, f"{name}.attention.self.key")
        values = self._dense(hidden, f"{name}.attention.self.value")
        if only_first:
            hidden = self._node("Gather", hidden, np.array([0]), axis=1)
        queries = self._dense(hidden, f"{name}.attention.self.query")
        heads = self._config["num_attention_heads"]
        mixed = self._node(
            "MultiHeadAttention", queries, keys, values, num_heads=heads, domain=_CONTRIB
        )
        attended = self._dense(mixed, f"{name}.attention.output.dense")
        hidden = self._norm(hidden, attended, f"{name}.attention.output")
        wide = self._node("Gelu", self._dense(hidden, f"{name}.intermediate.dense"))
        return self._norm(hidden, self._dense(wide, f"{name}.output.dense"), f"{name}.output")

    def _dense(self, hidden: str, name: str) -> str:
        weights = self._float(f"{name}.weight")
        if hidden in self._ranges:
            # A few very large channels would leave the others no precision in eight bits. As in
            # SmoothQuant, half of that imbalance is moved into the weights.
            balance = np.sqrt((self._ranges[hidden] + 1e-6) / (np.abs(weights).max(axis=0) + 1e-6))
            hidden, weights = self._node("Mul", hidden, 1 / balance), weights * balance
        # Seven bits, since eight can overflow on processors without VNNI.
        rows, scales = _quantize(weights, limit=63)
        inputs = hidden, rows.T, scales[:, 0], "", self._float(f"{name}.bias")
        return self._node("DynamicQuantizeMatMul", *inputs, domain=_CONTRIB)

    def _norm(self, first: str, second: str, name: str) -> str:
        scale, bias = (self._float(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        total, epsilon = self._node("Add", first, second), self._config["layer_norm_eps"]
        output = self._node("LayerNormalization", total, scale, bias, epsilon=epsilon)
        self._ranges[output] = (np.abs(scale) + np.abs(bias) / 3).astype(np.float32)
        return output

    def _float(self, name: str) -> NDArray[np.float32]:
        return self._tensors[name].astype(np.float32)

    def _node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, array: NDArray[Any]) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def _quantize(matrix: NDArray[Any], *, limit: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Scale each row to integers from -limit to limit. Return the integers and each row's scale."""
    floats = matrix.astype(np.float32)
    scales = np.abs(floats).max(axis=1, keepdims=True) / limit + np.float32(1e-12)
    return np.round(floats / scales).astype(np.int8), scales
