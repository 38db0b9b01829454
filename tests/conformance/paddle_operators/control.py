"""Loops, branches and tensor arrays."""

import paddle
from program import PADDLE_1, case, fluid


def write(m, array, x, index):
    m.op("write_to_array", X=x, I=index, into={"Out": [array]})


@case()
def tensor_arrays(m):
    rows, same = m.array(), m.array("int64")
    for index, shape in enumerate(((2, 3), (1, 3), (4, 3))):
        write(m, rows, m.fixed(m.normal(*shape)), m.constant(index))
        write(m, same, m.input(m.integers(2, 2)), m.op("lod_array_length", X=same))
    write(m, rows, m.x(3, 3), m.fixed([1]))
    m.check("read_from_array", X=rows, I=m.constant(0))
    m.check("read_from_array", X=rows, I=m.fixed([1]))
    m.check("lod_array_length", X=rows)
    m.check("lod_array_length", X=m.array())
    m.check("tensor_array_to_tensor", X=rows, axis=0)
    m.check("tensor_array_to_tensor", X=same, axis=1)
    m.check("tensor_array_to_tensor", X=same, axis=1, use_stack=True)
    m.check("slice", Input=rows, axes=[0], starts=[2], ends=[3], decrease_axis=[0])
    tail = m.op("slice", Input=rows, axes=[0], starts=[1], ends=[3], into={"Out": [m.array()]})
    m.check("tensor_array_to_tensor", X=m.op("assign", X=tail, into={"Out": [m.array()]}), axis=0)
    m.check("tensor_array_to_tensor", X=m.op("reverse", X=rows, axis=[0], into={"Out": [m.array()]}), axis=0)


@case(PADDLE_1)
def sizes_of_array_elements(m):
    array = m.array()
    for index, shape in enumerate(((2, 3), (2, 1))):
        write(m, array, m.x(*shape), m.constant(index))
    m.check("tensor_array_to_tensor", "Out OutIndex", X=array, axis=1)


@case()
def loops(m):
    x, weights = m.x(2, 3), m.w(3, 3)
    for count in (0, 3):
        limit = m.fixed([count])

        def step(i, state, grown):
            return i + 1, paddle.tanh(state @ weights) + x, paddle.concat([grown, state], 0)

        m.fetch(*paddle.static.nn.while_loop(lambda i, *_, limit=limit: i < limit, step, [m.constant(0), x * 1, x * 2]))


@case()
def branches(m):
    x, weights = m.x(2, 3), m.w(3, 2)
    for truth in (False, True):
        condition = m.fixed([truth])
        m.fetch(*paddle.static.nn.cond(condition, lambda: (x @ weights, x + 1), lambda: (x * 2, x - 1)))
    for index in (0, 2):
        choices = [lambda: x + 1, lambda: x * x, lambda: -x]
        m.fetch(paddle.static.nn.switch_case(m.fixed([index], "int32"), choices))
    m.check("select_input", X=[x, m.x(1, 3), m.x(4, 3)], Mask=m.fixed([2], "int32"))
    parts = m.op("select_output", "Out*2", X=x, Mask=m.fixed([1], "int32"))
    m.check("scale", X=parts[1], scale=2.0)


@case()
def lists_in_nested_blocks(m):
    """As PaddleDetection's exported post-processing is: a list that grows in a loop, with a branch inside."""
    x, counts = m.x(6, 2), m.input([2, 0, 3, 1])

    def step(i, start, parts):
        end = start + paddle.gather(counts, i)
        part = paddle.slice(x, [0], start, end)
        part = paddle.static.nn.cond(end > start, lambda: part * 2, lambda: paddle.zeros([1, 2]))
        paddle.tensor.array_write(part, paddle.tensor.array_length(parts), parts)
        return i + 1, end, parts

    state = [m.constant(0), m.constant(0), paddle.tensor.create_array("float32")]
    parts = paddle.static.nn.while_loop(lambda i, *_: i < paddle.shape(counts).astype("int64"), step, state)[2]
    m.check("tensor_array_to_tensor", X=parts, axis=0)


@case(PADDLE_1)
def branches_by_row(m):
    layers = fluid.layers
    x = m.x(5, 2)
    for mask in ([True, False, False, True, False], [False] * 5):
        choice = layers.IfElse(m.input([[each] for each in mask]))
        with choice.true_block():
            choice.output(choice.input(x) * 2)
        with choice.false_block():
            choice.output(layers.tanh(choice.input(x)))
        m.fetch(*choice())


@case(PADDLE_1)
def splitting_sequences(m):
    x, mask = m.x(8, 2, lod=[[0, 3, 4, 8]]), m.input([[True], [False], [True]])
    chosen, others = m.check("split_lod_tensor", "OutTrue OutFalse", X=x, Mask=mask, level=0)
    m.check("merge_lod_tensor", X=x, Mask=mask, InTrue=chosen, InFalse=others, level=0)
    nested = m.x(8, 2, lod=[[0, 1, 3, 4], [0, 3, 4, 6, 8]])
    chosen, others = m.check("split_lod_tensor", "OutTrue OutFalse", X=nested, Mask=mask, level=0)
    m.check("merge_lod_tensor", X=nested, Mask=mask, InTrue=chosen, InFalse=others, level=0)


@case(PADDLE_1)
def beam_search_decoder(m):
    """A translator's loop, in which sentences end at different steps."""
    layers = fluid.layers
    lod = [[0, 1, 2, 3], [0, 1, 2, 3]]
    counter, limit = m.constant(0), m.fixed([6])
    ids = layers.array_write(m.input([[1], [2], [3]], lod=lod), counter)
    scores = layers.array_write(m.input([[0.0]] * 3, lod=lod), counter)
    states = layers.array_write(m.x(3, 4), counter)
    table, weights = m.w(5, 4), m.weight(m.normal(4, 5) * 2)
    going = layers.less_than(counter, limit)
    with layers.While(going).block():
        last_ids, last_scores, state = (layers.array_read(array, counter) for array in (ids, scores, states))
        state = layers.tanh(m.op("lookup_table", W=table, Ids=last_ids) + state)
        best, words = layers.topk(layers.softmax(layers.mul(state, weights)), 3)
        totals = layers.elementwise_add(layers.log(best), layers.reshape(last_scores, [-1]), axis=0)
        chosen = layers.beam_search(last_ids, last_scores, words, totals, 3, 0, return_parent_idx=True)
        layers.increment(counter)
        layers.array_write(chosen[0], counter, ids)
        layers.array_write(chosen[1], counter, scores)
        layers.array_write(layers.gather(state, chosen[2]), counter, states)
        unfinished = layers.logical_not(layers.is_empty(chosen[0]))
        layers.logical_and(layers.less_than(counter, limit), unfinished, out=going)
    m.fetch(*layers.beam_search_decode(ids, scores, 3, 0))
