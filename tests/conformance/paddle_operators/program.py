"""Builds a case's program with Paddle 1 or 2. Like the cases, it must run on Python 3.7, as Paddle 1 and Lite do."""

import contextlib
import zlib

import numpy as np
import paddle

IS_PADDLE_1 = paddle.__version__.startswith("1.")
fluid = paddle.fluid if IS_PADDLE_1 else paddle.base
TYPES = {"bool": 0, "int16": 1, "int32": 2, "int64": 3, "float32": 5, "float64": 6, "uint8": 20, "int8": 21}
PADDLE_1, PADDLE_2, LITE, NUMPY = "paddle1", "paddle2", "lite", "numpy"
CASES = []


def case(oracle=PADDLE_2, tolerance=None):
    """Registers a function that fills a Model. `oracle` says what computes its results."""

    def register(function):
        CASES.append((function, oracle, tolerance))
        return function

    return register


def as_array(values, dtype=None):
    array = np.asarray(values, dtype)
    is_literal = dtype is None and not isinstance(values, np.ndarray)
    return array.astype(np.float32) if is_literal and array.dtype == np.float64 else array


class Model:
    def __init__(self, name):
        self.program = fluid.default_main_program()
        self.random = np.random.RandomState(zlib.crc32(name.encode()))
        self.feeds = []
        self.values = {}
        self.offsets = {}
        self.results = []
        self.expected = {}
        self.refusal = ""  # if set, no oracle runs, and Avocet must fail with this in its message
        self.flags = set()  # attributes that Paddle 1 would store as integers, since it does not know their operator
        self.pruned_layers = 0  # with any, the case's file is what Lite's optimiser makes of the program

    def normal(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def uniform(self, *shape, low=0.1, high=0.9):
        return self.random.uniform(low, high, shape).astype(np.float32)

    def integers(self, *shape, low=0, high=10, dtype="int64"):
        return self.random.randint(low, high, shape).astype(dtype)

    def variable(self, stem, **how):
        return self.program.current_block().create_var(name=fluid.unique_name.generate(stem), **how)

    def input(self, values, dtype=None, lod=(), open_axes=(0,)):
        array = as_array(values, dtype)
        shape = [-1 if axis in open_axes else size for axis, size in enumerate(array.shape)]
        variable = self.variable("x", shape=shape, dtype=array.dtype, lod_level=len(lod), stop_gradient=True)
        self.feeds.append(variable)
        self.values[variable.name] = array
        self.offsets[variable.name] = [list(level) for level in lod]
        return variable

    def fixed(self, values, dtype=None):
        """An input with no open dimension."""
        return self.input(values, dtype, open_axes=())

    def x(self, *shape, **how):
        return self.input(self.normal(*shape), **how)

    def weight(self, values, dtype=None):
        array = as_array(values, dtype)
        name = fluid.unique_name.generate("w")
        variable = self.program.global_block().create_var(
            name=name, shape=array.shape, dtype=array.dtype, persistable=True
        )
        fluid.global_scope().var(name).get_tensor().set(array, fluid.CPUPlace())
        self.values[name] = array
        return variable

    def w(self, *shape):
        return self.weight(self.normal(*shape) / 2)

    def value(self, variable):
        return self.values[variable.name]

    def array(self, dtype="float32"):
        return self.variable("array", dtype=dtype, type=fluid.core.VarDesc.VarType.LOD_TENSOR_ARRAY)

    def constant(self, value, dtype="int64", shape=(1,)):
        return self.op("fill_constant", shape=list(shape), dtype=TYPES[dtype], value=float(value))

    def op(self, kind, slots="Out", into=None, **arguments):
        """Adds an operator, whose arguments are its inputs and attributes, and returns its results.

        `slots` names them: "Out*3" is three tensors, and "~Mask" is one that the operator needs but nobody reads.
        `into` gives existing variables for some slots.
        """
        lists = {name: value if isinstance(value, list) else [value] for name, value in arguments.items()}
        inputs = {name: value for name, value in lists.items() if value and isinstance(value[0], fluid.Variable)}
        attributes = {name: value for name, value in arguments.items() if name not in inputs}
        dtype = next((value[0].dtype for value in inputs.values()), "float32")
        outputs = dict(into or {})
        results = []
        for word in slots.split():
            slot, _, count = word.lstrip("~").partition("*")
            outputs.setdefault(slot, [self.variable(f"{kind}.{slot}", dtype=dtype) for _ in range(int(count or 1))])
            results += [] if word.startswith("~") else outputs[slot]
        self.append(kind, inputs, outputs, attributes)
        return results[0] if len(results) == 1 else results

    def append(self, kind, inputs, outputs, attributes):
        block = self.program.current_block()
        proto = fluid.framework.OpProtoHolder.instance().op_proto_map.get(kind)
        if proto is not None and not attributes.pop("verbatim", False):
            for slot in proto.outputs:
                if not slot.dispensable and slot.name not in outputs:
                    outputs[slot.name] = [self.variable("unused", dtype="float32")]
            # Where Paddle lets an attribute be a tensor, it is written as an attribute.
            for name in [attribute.name for attribute in proto.attrs if attribute.name in inputs]:
                tensors = inputs.pop(name)
                attributes[name] = tensors[0] if len(tensors) == 1 else tensors
            block.append_op(type=kind, inputs=inputs, outputs=outputs, attrs=attributes)
            return
        op = block.desc.append_op()
        op.set_type(kind)
        for slot, variables in inputs.items():
            op.set_input(slot, [variable.name for variable in variables])
        for slot, variables in outputs.items():
            op.set_output(slot, [variable.name for variable in variables])
        for name, value in attributes.items():
            if isinstance(value, fluid.framework.Block):
                op.set_block_attr(name, value.desc)
            else:
                op._set_attr(name, value)
                self.flags |= {(kind, name)} if isinstance(value, bool) else set()
        block.ops.append(fluid.framework.Operator(block, op))

    def fetch(self, *variables):
        self.results += variables

    def check(self, kind, slots="Out", **arguments):
        """Adds an operator whose results are outputs of the model."""
        results = self.op(kind, slots, **arguments)
        self.fetch(*(results if isinstance(results, list) else [results]))
        return results

    def expect(self, variable, values, dtype=None, lod=()):
        """Gives an output its value, in a case whose oracle is NumPy."""
        self.fetch(variable)
        self.expected[variable.name] = (as_array(values, dtype), lod)

    @contextlib.contextmanager
    def block(self):
        block = self.program._create_block()
        yield block
        self.program._rollback()
