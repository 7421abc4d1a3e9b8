"""What a graph may hold if TensorRT 10.3 is to read it, and read it rightly."""

import onnx

from ..errors import InputError

OPSET = 17
ALLOWED = frozenset(
    """
    Abs Add And ArgMax Atan AveragePool Cast Ceil Clip Concat Conv ConvTranspose Cos DepthToSpace
    Div Equal Erf Exp Expand Flatten Floor Gather GatherElements Gemm GlobalAveragePool Greater
    GreaterOrEqual GridSample Identity InstanceNormalization LayerNormalization LeakyRelu Less
    LessOrEqual Log MatMul Max MaxPool Min Mul Neg Not Or Pad Pow Reciprocal ReduceL2 ReduceMax
    ReduceMean ReduceMin ReduceSum Relu Reshape Resize Round Selu Sigmoid Sign Sin Slice Softmax
    Softplus SpaceToDepth Split Sqrt Squeeze Sub Tanh Tile Transpose Unsqueeze Where
    """.split()  # noqa: SIM905
)


def check_operators(model: onnx.ModelProto) -> None:
    """Later opsets turn GridSample to nearest in silence, and bring a faulty GroupNormalization."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info)}
    faults = {f"opset {used.version}" for used in model.opset_import if used.version != OPSET}
    for node in graph.node:
        inputs = [types[name] for name in node.input if name in types]
        if node.domain or node.op_type not in ALLOWED:
            faults.add(node.op_type)
        if node.op_type == "GridSample" and any(len(each.shape.dim) != 4 for each in inputs):
            faults.add("GridSample in three dimensions")
        if node.op_type != "Cast" and any(t.elem_type == onnx.TensorProto.UINT8 for t in inputs):
            faults.add(f"{node.op_type} on uint8")
        if any(each.elem_type == onnx.TensorProto.DOUBLE for each in inputs):
            faults.add(f"{node.op_type} on float64")
    if faults:
        raise InputError(f"outside the limits of TensorRT 10.3: {', '.join(sorted(faults))}")
