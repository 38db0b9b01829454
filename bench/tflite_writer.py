"""Writes convolutional ONNX models as TFLite files, so that LiteRT can be timed on them without installing TensorFlow.
Like the converter there, it keeps images channels-last and fuses ReLUs into the layer before."""

from collections import Counter
from typing import Any

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

FUNCTIONS = {"Sigmoid": "LOGISTIC", "HardSwish": "HARD_SWISH", "Exp": "EXP"}
ARITHMETIC = ("Add", "Sub", "Mul", "Div")
FUSED = {"RELU": schema.ActivationFunctionType.RELU, "RELU6": schema.ActivationFunctionType.RELU6}
TO_LAST, TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def make(kind: str, **fields: Any) -> Any:
    made = getattr(schema, f"{kind}T")()
    vars(made).update(fields)
    return made


class Writer:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.constants = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}
        ports = [*graph.input, *graph.value_info, *graph.output]
        self.shapes = {x.name: [d.dim_value for d in x.type.tensor_type.shape.dim] for x in ports}
        self.reads = Counter([name for node in graph.node for name in node.input] + [x.name for x in graph.output])
        self.forms: dict[tuple[str, bool], int] = {}  # the tensor for a name, channels-last or as it is
        self.tensors: list[Any] = []
        self.buffers = [make("Buffer")]
        self.operators: list[Any] = []
        self.codes: list[int] = []

    def tensor(self, shape: Any, data: Any = None) -> int:
        kind = schema.TensorType.INT32 if data is not None and data.dtype == np.int32 else schema.TensorType.FLOAT32
        self.buffers.append(make("Buffer", data=None if data is None else np.frombuffer(data.tobytes(), np.uint8)))
        number = len(self.tensors)
        self.tensors.append(make("Tensor", shape=list(shape), type=kind, buffer=number + 1, name=f"t{number}"))
        return number

    def constant(self, values: Any, kind: Any = np.float32) -> int:
        return self.tensor(np.shape(values), np.asarray(values, kind))

    def emit(self, operator: str, operands: list[int], shape: Any, options: str = "", **fields: Any) -> int:
        code = getattr(schema.BuiltinOperator, operator)
        self.codes += [] if code in self.codes else [code]
        made = make("Operator", opcodeIndex=self.codes.index(code), inputs=operands, outputs=[self.tensor(shape)])
        if options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            made.builtinOptions = make(f"{options}Options", **fields)
        self.operators.append(made)
        return int(made.outputs[0])

    def shape(self, name: str, last: bool) -> list[int]:
        return [self.shapes[name][axis] for axis in TO_LAST] if last else self.shapes[name]

    def get(self, name: str, last: bool) -> int:
        if name in self.constants:
            values = self.constants[name]
            return self.constant(np.array(values, ndmin=4).transpose(TO_LAST) if last else values)
        if (name, last) not in self.forms:
            operands = [self.forms[name, not last], self.constant(TO_LAST if last else TO_FIRST, np.int32)]
            self.forms[name, last] = self.emit("TRANSPOSE", operands, self.shape(name, last))
        return self.forms[name, last]

    def window(self, node: onnx.NodeProto, a: dict[str, Any], kernel: Any) -> tuple[int, dict[str, Any]]:
        """The operand, padded by a layer of its own unless the padding is TFLite's SAME."""
        x, (_, *size, channels) = self.get(node.input[0], True), self.shape(node.input[0], True)
        strides, dilations, pads = a.get("strides", [1, 1]), a.get("dilations", [1, 1]), a.get("pads", [0] * 4)
        same = [max((k - 1) * d - (n - 1) % s, 0) for n, k, d, s in zip(size, kernel, dilations, strides, strict=True)]
        is_same = a.get("auto_pad") == b"SAME_UPPER" or pads == [n // 2 for n in same] + [n - n // 2 for n in same]
        if any(pads) and not is_same:
            sides = self.constant([(0, 0), pads[::2], pads[1::2], (0, 0)], np.int32)
            padded = [self.tensors[x].shape[0], size[0] + sum(pads[::2]), size[1] + sum(pads[1::2]), channels]
            x = self.emit("PAD", [x, sides], padded)
        padding = schema.Padding.SAME if is_same else schema.Padding.VALID
        fields = {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
        return x, {"padding": padding, "strideH": strides[0], "strideW": strides[1], **fields}

    def add(self, node: onnx.NodeProto) -> None:
        a = {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute}
        kind, name = node.op_type, node.output[0]
        if kind == "Constant" or (kind == "Identity" and node.input[0] in self.constants):
            self.constants[name] = onnx.numpy_helper.to_array(a["value"]) if a else self.constants[node.input[0]]
            return
        last = kind in ("Conv", "MaxPool", "GlobalAveragePool", "Resize", "SpaceToDepth") or (
            kind not in ("Transpose", "Reshape", "Flatten", "Softmax", "Gemm")
            and len(self.shapes[name]) == 4
            and any((operand, True) in self.forms for operand in node.input)
        )
        self.forms[name, last] = self.translate(node, a, last, self.shape(name, last))

    def translate(self, node: onnx.NodeProto, a: dict[str, Any], last: bool, shape: list[int]) -> int:
        kind = node.op_type
        operands: list[Any] = [self.constants.get(name) for name in node.input]
        if kind == "Conv":
            weights = self.constants[node.input[1]]
            x, fields = self.window(node, a, weights.shape[2:])
            bias = self.constant(operands[2] if len(operands) > 2 else np.zeros(len(weights)))
            if a.get("group", 1) != len(weights) or weights.shape[1] != 1:
                return self.emit(
                    "CONV_2D", [x, self.constant(weights.transpose(TO_LAST)), bias], shape, "Conv2D", **fields
                )
            taps = self.constant(weights.transpose(1, 2, 3, 0))
            return self.emit(
                "DEPTHWISE_CONV_2D", [x, taps, bias], shape, "DepthwiseConv2D", depthMultiplier=1, **fields
            )
        if kind == "MaxPool":
            height, width = a["kernel_shape"]
            x, fields = self.window(node, a, (height, width))
            return self.emit("MAX_POOL_2D", [x], shape, "Pool2D", filterHeight=height, filterWidth=width, **fields)
        x = self.get(node.input[0], last)
        if kind == "Relu" or (kind == "Clip" and operands[1:] == [0, 6]):
            activation, before = "RELU" if kind == "Relu" else "RELU6", self.operators[-1]
            if (
                before.outputs != [x]
                or self.reads[node.input[0]] > 1
                or not hasattr(before.builtinOptions, "fusedActivationFunction")
            ):
                return self.emit(activation, [x], shape)
            before.builtinOptions.fusedActivationFunction = FUSED[activation]
            return x
        if kind in FUNCTIONS:
            return self.emit(FUNCTIONS[kind], [x], shape)
        if kind in ARITHMETIC:
            return self.emit(kind.upper(), [x, self.get(node.input[1], last)], shape, kind)
        match kind:
            case "Identity":
                return x
            case "LeakyRelu":
                return self.emit("LEAKY_RELU", [x], shape, "LeakyRelu", alpha=a["alpha"])
            case "HardSigmoid":
                x = self.emit("MUL", [x, self.constant(6 * a.get("alpha", 0.2))], shape, "Mul")
                offset = self.constant(6 * a.get("beta", 0.5))
                x = self.emit("ADD", [x, offset], shape, "Add", fusedActivationFunction=FUSED["RELU6"])
                return self.emit("MUL", [x, self.constant(1 / 6)], shape, "Mul")
            case "Concat":
                parts, axis = [self.get(name, last) for name in node.input], a["axis"] % len(shape)
                return self.emit("CONCATENATION", parts, shape, "Concatenation", axis=TO_FIRST[axis] if last else axis)
            case "GlobalAveragePool":
                return self.emit("MEAN", [x, self.constant([1, 2], np.int32)], shape, "Reducer", keepDims=True)
            case "Resize" if a["mode"] == b"nearest":
                size = self.constant(shape[1:3], np.int32)
                return self.emit("RESIZE_NEAREST_NEIGHBOR", [x, size], shape, "ResizeNearestNeighbor")
            case "Reshape" | "Flatten":
                return self.emit("RESHAPE", [x, self.constant(shape, np.int32)], shape, "Reshape", newShape=shape)
            case "Transpose" if tuple(a["perm"]) == TO_LAST:
                return self.get(node.input[0], True)
            case "Transpose":
                return self.emit("TRANSPOSE", [x, self.constant(a["perm"], np.int32)], shape)
            case "ReduceMean":
                axes = self.constant(np.take(TO_FIRST, a["axes"]) if last else a["axes"], np.int32)
                return self.emit("MEAN", [x, axes], shape, "Reducer", keepDims=bool(a.get("keepdims", 1)))
            case "Slice":
                starts, ends, axes, *steps = operands[1:] or [a[key] for key in ("starts", "ends", "axes")]
                bounds = np.array([[0] * len(shape), self.tensors[x].shape, [1] * len(shape)])
                for row, values in enumerate([starts, ends, *steps]):
                    bounds[row, np.take(TO_FIRST, axes) if last else axes] = np.clip(values, -(1 << 30), 1 << 30)
                return self.emit(
                    "STRIDED_SLICE", [x, *(self.constant(b, np.int32) for b in bounds)], shape, "StridedSlice"
                )
            case "Softmax":
                return self.emit("SOFTMAX", [x], shape, "Softmax", beta=1.0)
            case "Gemm":
                weights = self.constants[node.input[1]]
                factors = [weights if a.get("transB") else weights.T, *operands[2:]]
                return self.emit("FULLY_CONNECTED", [x, *map(self.constant, factors)], shape, "FullyConnected")
            case "SpaceToDepth":
                return self.emit("SPACE_TO_DEPTH", [x], shape, "SpaceToDepth", blockSize=a["blocksize"])
        raise NotImplementedError(f"the benchmark's TFLite writer lacks {kind}")


def translate(path: str, inputs: dict[str, Any]) -> bytes:
    """The model's shapes are fixed, and its constants folded."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    writer = Writer(graph)
    for name, array in inputs.items():
        writer.forms[name, False] = writer.tensor(array.shape)
    for node in graph.node:
        writer.add(node)
    outputs = [writer.get(port.name, False) for port in graph.output]
    operators: list[Any] = []
    wanted = set(outputs)
    for operator in reversed(writer.operators):
        if operator.outputs[0] in wanted:
            operators.insert(0, operator)
            wanted.update(operator.inputs)
    whole = make(
        "SubGraph", tensors=writer.tensors, inputs=list(range(len(inputs))), outputs=outputs, operators=operators
    )
    codes = [make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)) for code in writer.codes]
    builder = flatbuffers.Builder()
    packed = make("Model", version=3, operatorCodes=codes, subgraphs=[whole], buffers=writer.buffers).Pack(builder)
    builder.Finish(packed, b"TFL3")
    return bytes(builder.Output())


def quantise(content: bytes, samples: list[list[Any]]) -> bytes:
    """With LiteRT's own calibrator. The inputs and outputs stay float."""
    from ai_edge_litert import _pywrap_tensorflow_lite_calibration_wrapper as wrapper

    content = wrapper.AddIntermediateTensors(content)  # the calibrator keeps no reference to it
    calibrator = wrapper.CalibrationWrapper(content, [], [])
    calibrator.Prepare()
    for sample in samples:
        calibrator.FeedTensor(sample)
    real, narrow, wide = (np.dtype(kind).num for kind in (np.float32, np.int8, np.int32))
    return bytes(calibrator.QuantizeModel(real, real, True, narrow, wide, False, False))
