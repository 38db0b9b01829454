"""Writes small ONNX graphs, and makes conformance cases of them with ONNX Runtime."""

import itertools
import zlib

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from pack import Case, Distribution, Run

onnxruntime.set_default_logger_severity(4)
OPSET = 21


def i64(*values):
    return np.array(values, np.int64)


def f32(*values):
    return np.array(values, np.float32)


def declare(name, dtype=None, shape=None):
    if dtype is None:
        return onnx.ValueInfoProto(name=name)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


class Graph:
    """`g.Relu(x)` adds a node and gives its output's name. Arrays become initializers, and None is an absent input."""

    def __init__(self, name, opset=OPSET, parent=None):
        self.name, self.opset = name, opset
        self.random = parent.random if parent else np.random.default_rng(zlib.crc32(name.encode()))
        self.counter = parent.counter if parent else itertools.count()
        self.rows = parent.rows if parent else set()
        self.domains = parent.domains if parent else {}
        self.nodes, self.initializers, self.inputs, self.functions, self.feeds = [], [], [], [], {}

    def fresh(self):
        return f"v{next(self.counter)}"

    def values(self, *shape, dtype=np.float32, low=-2, high=2):
        """Floats are multiples of 1/64, which keeps the packs small."""
        if np.issubdtype(dtype, np.floating):
            return np.asarray(self.random.integers(low * 64, high * 64, shape, endpoint=True) / 64, dtype)
        if np.dtype(dtype).kind in "ub":
            low, high = max(low, 0), 1 if np.dtype(dtype).kind == "b" else high
        return np.asarray(self.random.integers(low, high, shape, endpoint=True), dtype)

    def feed(self, array, open_axes=()):
        name = self.fresh()
        shape = [None if axis in open_axes else size for axis, size in enumerate(array.shape)]
        self.inputs.append(declare(name, array.dtype, shape))
        self.feeds[name] = np.asarray(array)
        return name

    def input(self, *shape, open_axes=(), **options):
        return self.feed(self.values(*shape, **options), open_axes)

    def constant(self, array):
        tensor = array if isinstance(array, onnx.TensorProto) else numpy_helper.from_array(np.asarray(array))
        tensor.name = self.fresh()
        self.initializers.append(tensor)
        return tensor.name

    def node(self, kind, *inputs, outputs=1, domain="", **attributes):
        names = [x if isinstance(x, str) else "" if x is None else self.constant(x) for x in inputs]
        results = [self.fresh() for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, domain=domain, **attributes))
        self.rows.add(f"onnx:{domain}.{kind}" if domain == "com.microsoft" else f"onnx:{kind}")
        if domain:
            self.domains[domain] = 1
        return results[0] if outputs == 1 else results

    def __getattr__(self, kind):
        return lambda *inputs, **attributes: self.node(kind, *inputs, **attributes)

    def subgraph(self, build, *arguments):
        """`build(graph, *names)` gives the outputs. Each argument is a type and a shape, or () if it is undeclared."""
        inner = Graph(self.fresh(), self.opset, self)
        inner.inputs = [declare(inner.fresh(), *argument) for argument in arguments]
        return inner.proto(build(inner, *(port.name for port in inner.inputs)))

    def proto(self, outputs, types=None):
        outputs = [outputs] if isinstance(outputs, str) else outputs
        ports = [declare(name, dtype) for name, dtype in zip(outputs, types or [None] * len(outputs), strict=True)]
        return helper.make_graph(self.nodes, "g", self.inputs, ports, self.initializers)

    def model(self, outputs, types=None):
        sets = [helper.make_opsetid(*entry) for entry in {"": self.opset, **self.domains}.items()]
        return helper.make_model(
            self.proto(outputs, types), opset_imports=sets, ir_version=10, functions=self.functions
        )

    def case(self, outputs, *, expected=None, source=None, more_feeds=(), is_random=False, **tolerance):
        """Values come from ONNX Runtime, unless they are `expected`, or `source` is "reference" for ONNX's own."""
        model = self.model(outputs)
        feeds = [self.feeds, *more_feeds]
        if expected is not None:
            results, source = [expected], "numpy"
        elif source == "reference":
            results, source = [ReferenceEvaluator(model).run(None, x) for x in feeds], f"onnx {onnx.__version__}"
        else:
            results, source = run_onnx_runtime(model, feeds), f"onnxruntime {onnxruntime.__version__}"
        runs = [Run(x, [Distribution(y) if is_random else y for y in ys]) for x, ys in zip(feeds, results, strict=True)]
        files = {"model.onnx": self.model(outputs, [y.dtype for y in results[0]]).SerializeToString()}
        return Case(self.name, self.rows, source, files, runs, **tolerance)


def run_onnx_runtime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [session.run(None, inputs) for inputs in feeds]


class Cases(list):
    """Collects cases. `@cases.add()` runs a function of a Graph, which gives its outputs."""

    def add(self, name=None, opset=OPSET, **options):
        def run(build):
            graph = Graph(f"{name or build.__name__}_{len(self)}", opset)
            try:
                self.append(graph.case(build(graph), **options))
            except Exception as error:
                error.add_note(f"in the case {graph.name}")
                raise

        return run

    def one(self, kind, *inputs, opset=OPSET, check=None, **attributes):
        """One node. A tuple is an input's shape, perhaps with a dict of options; a list holds an array to feed."""

        def operand(g, x):
            if isinstance(x, tuple):
                return g.input(*x[:-1], **x[-1]) if x and isinstance(x[-1], dict) else g.input(*x)
            return g.feed(x[0]) if isinstance(x, list) else x

        self.add(kind, opset, **(check or {}))(lambda g: g.node(kind, *(operand(g, x) for x in inputs), **attributes))
