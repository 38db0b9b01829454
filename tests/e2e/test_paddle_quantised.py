"""Models that Paddle's own tools have quantised keep their scales and run on the FPGA."""

import numpy as np
import paddle
import pytest
from paddle.static import quantization
from test_frameworks import run_paddle


class Images(paddle.io.Dataset):
    def __init__(self, images):
        self.images = images

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return [self.images[index]]


def residual_network(x):
    def layer(x, filters, size, act=None, **how):
        x = paddle.static.nn.conv2d(x, filters, size, padding=size // 2, bias_attr=False, **how)
        factors, shifts = (paddle.ParamAttr(initializer=paddle.nn.initializer.Uniform(low, 1)) for low in (0.5, -0.5))
        return paddle.static.nn.batch_norm(x, act, is_test=True, param_attr=factors, bias_attr=shifts)

    x = paddle.nn.functional.max_pool2d(layer(x, 16, 3, "relu"), 2)
    x = paddle.nn.functional.relu(layer(layer(x, 16, 3, "relu", groups=16), 16, 1) + layer(x, 16, 1))
    return paddle.static.nn.fc(paddle.nn.functional.adaptive_avg_pool2d(layer(x, 32, 3, "relu"), 1), 10)


@pytest.mark.parametrize(
    ("linear_operators", "weight_scales"),
    [(True, "channel_wise_abs_max"), (False, "channel_wise_abs_max"), (False, "abs_max")],
)
def test_a_model_from_paddles_quantiser_runs_on_the_fpga(avocet, tmp_path, linear_operators, weight_scales):
    images = np.random.default_rng(1).normal(size=(8, 3, 16, 24)).astype(np.float32)
    paddle.enable_static()
    paddle.seed(1)
    place = paddle.CPUPlace()
    executor = paddle.static.Executor(place)
    with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
        x = paddle.static.data("x", [None, 3, 16, 24])
        y = residual_network(x)
        executor.run(paddle.static.default_startup_program())
        paddle.static.save_inference_model(str(tmp_path / "float/m"), [x], [y], executor)
    quantiser = quantization.PostTrainingQuantization(
        executor,
        str(tmp_path / "float"),
        model_filename="m.pdmodel",
        params_filename="m.pdiparams",
        data_loader=paddle.io.DataLoader(Images(images), feed_list=[x], return_list=False, batch_size=8, places=place),
        algo="abs_max",
        weight_quantize_type=weight_scales,
        is_full_quantize=True,
        onnx_format=linear_operators,
    )
    quantiser.quantize()
    folder = tmp_path / "int8"
    quantiser.save_quantized_model(str(folder))

    inputs = {"x": images[:1]}
    ((name, expected),) = run_paddle(folder, inputs).items()
    actual = avocet.tensors(folder, inputs, "--device", "cpu")[name]
    # Sums that lie near a tie may round the other way, which moves a later value by a step.
    np.testing.assert_allclose(actual, expected, atol=0.02 * np.ptp(expected))
    np.testing.assert_array_equal(avocet.tensors(folder, inputs, "--device", "sim:fz3")[name], actual)
    plan = avocet.json("inspect", folder, "--board", "fz3")
    assert (plan["fpga_segments"], plan["fpga_mac_share"]) == (1, 1)
