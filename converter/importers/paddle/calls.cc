// The rows of the `paddle-api` table: Python calls, which reach Avocet as the operators that Paddle exports for them.
#include "converter/importers/attributes.h"
#include "converter/importers/formats.h"

namespace avocet::importers::paddle {
namespace {

using enum converter::Acceleration;

// Without "paddle." before each.
constexpr std::string_view kOnFpga =
    "abs add add_n argmin clip exp flatten floor gather index_select matmul maximum mean minimum mm moveaxis multiply "
    "neg reciprocal reshape reshape_ scale squeeze squeeze_ subtract sum tanh tanh_ transpose unsqueeze unsqueeze_ "
    "nn.AdaptiveAvgPool2D nn.AdaptiveMaxPool2D nn.AvgPool2D nn.BatchNorm2D nn.Conv2D nn.Conv2DTranspose nn.Flatten "
    "nn.GELU nn.Hardsigmoid nn.Hardswish nn.Identity nn.Linear nn.ReLU nn.ReLU6 nn.SELU nn.Sigmoid nn.Silu nn.Softmax "
    "Tensor.moveaxis fluid.layers.reduce_mean fluid.layers.reduce_sum nn.functional.adaptive_avg_pool2d "
    "nn.functional.avg_pool2d nn.functional.batch_norm nn.functional.conv2d nn.functional.conv2d_transpose "
    "nn.functional.gelu nn.functional.hardswish nn.functional.max_pool2d nn.functional.relu nn.functional.relu6 "
    "nn.functional.relu_ nn.functional.selu nn.functional.sigmoid nn.functional.silu nn.functional.softmax "
    "nn.functional.softmax_ nn.functional.softshrink nn.functional.upsample nn.layer.MaxPool2D";

constexpr std::string_view kInIntegers =
    "nn.AdaptiveAvgPool1D nn.AdaptiveAvgPool3D nn.AdaptiveMaxPool1D nn.AdaptiveMaxPool3D nn.AvgPool1D nn.Conv1D "
    "nn.Conv1DTranspose nn.Conv3D nn.functional.adaptive_avg_pool1d nn.functional.avg_pool1d nn.functional.conv1d "
    "nn.functional.conv1d_transpose nn.functional.max_pool1d nn.layer.MaxPool1D";

constexpr std::string_view kInFloat =
    "argsort atan bernoulli cast cos cumsum diff divide equal eye flip full full_like gather_nd greater_than "
    "increment inner less_equal less_than linspace median mode not_equal ones outer pow renorm sort tensordot topk "
    "zeros metric.accuracy nn.Embedding nn.GRU nn.GRUCell nn.LayerNorm nn.LogSoftmax nn.LSTM nn.LSTMCell nn.Maxout "
    "nn.RNNCellBase Tensor.diff Tensor.fill_ Tensor.inner Tensor.lerp_ Tensor.outer fluid.layers.fill_constant "
    "fluid.layers.sigmoid_cross_entropy_with_logits nn.functional.gumbel_softmax nn.functional.label_smooth "
    "nn.functional.layer_norm nn.functional.log_softmax nn.functional.maxout nn.functional.one_hot "
    "nn.functional.softmax_with_cross_entropy";

}  // namespace

Listing list_calls() {
  static const std::map<std::string, converter::Acceleration> calls = [] {
    std::map<std::string, converter::Acceleration> all;
    for (const auto& [names, reach] : {std::pair{kOnFpga, kFpga}, {kInIntegers, kInt8}, {kInFloat, kFloat}}) {
      for (const std::string_view name : split_text(names, ' ')) all["paddle." + std::string(name)] = reach;
    }
    return all;
  }();
  Listing listing;
  for (const auto& [name, reach] : calls) listing[name] = {reach};
  add_not_applicable(listing, "paddle.set_device paddle.is_compiled_with_gcu paddle.GCUPlace",
                     "it chooses Paddle's device, and leaves nothing in a model");
  add_not_applicable(listing, "paddle.enable_static paddle.disable_static",
                     "it switches Paddle's mode, and leaves nothing in a model");
  add_not_applicable(listing, "paddle.nn.ClipGradByGlobalNorm paddle.nn.ClipGradByNorm paddle.nn.ClipGradByValue",
                     "it clips gradients in training, and leaves nothing in a model");
  return listing;
}

}  // namespace avocet::importers::paddle
