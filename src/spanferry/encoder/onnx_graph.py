"""Conversion of a checkpoint to int8 ONNX graphs, one per layer.

Sentences are concatenated in one [subwords, hidden_size] matrix, so only attention needs padding.
Each row has its own quantisation scale, so a sentence's vectors do not depend on its batch.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from spanferry.core.arrays import FloatArray
from spanferry.encoder.checkpoint import EncoderCheckpoint

_ONNXRUNTIME_DOMAIN = "com.microsoft"
# Without VNNI, onnxruntime adds two uint8 x int8 products in 16 bits. Seven-bit weights cannot
# overflow that sum, so every CPU computes the same integers.
_MAX_QUANTIZED_WEIGHT = 63
_GELU_MIN_MAGNITUDE = 0.17  # the magnitude of GELU's minimum, so its output needs no Abs node


def quantize_rows(matrix: FloatArray, max_magnitude: int) -> tuple[NDArray[np.int8], FloatArray]:
    """Return `matrix` as integers in [-`max_magnitude`, `max_magnitude`], and each row's scale."""
    scales = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / np.float32(max_magnitude)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales


class _GraphBuilder:
    """A builder of one layer's graph. Each `add_` method returns the name of its output."""

    def __init__(self, checkpoint: EncoderCheckpoint, layer_number: int) -> None:
        self._checkpoint = checkpoint
        self._layer_number = layer_number
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add_node(self, op_type: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        input_names = [
            item if isinstance(item, str) else self._add_constant(item) for item in inputs
        ]
        output_name = f"{op_type}{len(self._nodes)}"
        self._nodes.append(
            helper.make_node(op_type, input_names, [output_name], domain=domain, **attributes)
        )
        return output_name

    def _add_constant(self, value: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add_layer_norm(self, input_name: str, module_name: str) -> str:
        weight, bias = self._checkpoint.read_module_weights(module_name, self._layer_number)
        return self.add_node(
            "LayerNormalization",
            input_name,
            weight,
            bias,
            epsilon=self._checkpoint.layer_norm_epsilon,
        )

    def add_linear(self, input_name: str, *module_names: str, after_gelu: bool = False) -> str:
        """Add one int8 matrix product with the concatenated weights of `module_names`."""
        weights, biases = zip(
            *(
                self._checkpoint.read_module_weights(module_name, self._layer_number)
                for module_name in module_names
            ),
            strict=True,
        )
        quantized_weights, weight_scales = quantize_rows(
            np.concatenate(weights), _MAX_QUANTIZED_WEIGHT
        )
        magnitudes = input_name if after_gelu else self.add_node("Abs", input_name)
        min_magnitude = np.float32(_GELU_MIN_MAGNITUDE if after_gelu else 1e-6)
        row_maxima = self.add_node(
            "Max", self.add_node("ReduceMax", magnitudes, [1]), min_magnitude
        )
        input_scale, zero_point = np.float32(1 / 127), np.uint8(128)
        quantized_input = self.add_node(
            "QuantizeLinear", self.add_node("Div", input_name, row_maxima), input_scale, zero_point
        )
        product = self.add_node(
            "MatMulIntegerToFloat",
            quantized_input,
            quantized_weights.T,
            input_scale,
            weight_scales,
            zero_point,
            domain=_ONNXRUNTIME_DOMAIN,
        )
        return self.add_node(
            "Add", self.add_node("Mul", product, row_maxima), np.concatenate(biases)
        )

    def serialize(self, output_name: str, **inputs: tuple[int, int]) -> bytes:
        """Return the ONNX model. `inputs` maps each input name to (element type, rank)."""
        graph = helper.make_graph(
            self._nodes,
            f"layer{self._layer_number}",
            [
                helper.make_tensor_value_info(name, element_type, [None] * rank)
                for name, (element_type, rank) in inputs.items()
            ],
            [helper.make_tensor_value_info(output_name, TensorProto.FLOAT, [None, None])],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_ONNXRUNTIME_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        return bytes(model.SerializeToString())


def build_embedding_graph(checkpoint: EncoderCheckpoint) -> bytes:
    """Return layer 0, which adds position embeddings to the input embeddings and normalises."""
    graph = _GraphBuilder(checkpoint, 0)
    position_embeddings = graph.add_node(
        "Gather", checkpoint.read_position_embeddings(), "positions"
    )
    output_name = graph.add_layer_norm(
        graph.add_node("Add", "rows", position_embeddings), "embedding_norm"
    )
    return graph.serialize(
        output_name, rows=(TensorProto.FLOAT, 2), positions=(TensorProto.INT64, 1)
    )


def build_layer_graph(checkpoint: EncoderCheckpoint, layer_number: int) -> bytes:
    """Return the graph of the transformer layer `layer_number` (one-based).

    Its inputs are `rows`, the concatenated subword vectors; `grid`, the [sentences, max_length]
    row indices that pad them for attention; `mask`, the additive mask of that padding; and
    `cells`, the flat index of each row in the padded layout.
    """
    graph = _GraphBuilder(checkpoint, layer_number)
    add_node, head_count, hidden_size = (
        graph.add_node,
        checkpoint.head_count,
        checkpoint.hidden_size,
    )
    projections = add_node(
        "Reshape", graph.add_linear("rows", "query", "key", "value"), [0, 3, head_count, -1]
    )
    query, key, value = (
        add_node(
            "Transpose",
            add_node("Gather", add_node("Gather", projections, projection_index, axis=1), "grid"),
            perm=axis_order,
        )
        for projection_index, axis_order in enumerate(([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
    )
    scores = add_node(
        "Mul", add_node("MatMul", query, key), np.float32((hidden_size / head_count) ** -0.5)
    )
    context = add_node("MatMul", add_node("Softmax", add_node("Add", scores, "mask")), value)
    context = add_node(
        "Reshape", add_node("Transpose", context, perm=[0, 2, 1, 3]), [-1, hidden_size]
    )
    attention_output = graph.add_linear(add_node("Gather", context, "cells"), "attention_out")
    attention_states = graph.add_layer_norm(
        add_node("Add", attention_output, "rows"), "attention_norm"
    )
    activations = add_node(
        "FastGelu", graph.add_linear(attention_states, "expand"), domain=_ONNXRUNTIME_DOMAIN
    )
    feed_forward_output = graph.add_linear(activations, "contract", after_gelu=True)
    return graph.serialize(
        graph.add_layer_norm(add_node("Add", feed_forward_output, attention_states), "output_norm"),
        rows=(TensorProto.FLOAT, 2),
        grid=(TensorProto.INT64, 2),
        mask=(TensorProto.FLOAT, 4),
        cells=(TensorProto.INT64, 1),
    )
