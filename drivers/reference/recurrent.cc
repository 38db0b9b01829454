#include <numeric>

#include "base/error.h"
#include "drivers/reference/kernels.h"

namespace avocet::reference {

std::vector<Tensor> compute(const Recurrent& op, Operands in, const TensorType& result) {
  const int64_t steps = result.shape[0];
  const int64_t batch = result.shape[1];
  const int64_t hidden = result.shape[2];
  const int64_t width = gate_count(op.kind) * hidden;
  const auto gates = in[0].elements<float>();
  const auto weights = in[1].elements<float>();
  const auto bias = in[2].elements<float>();
  std::vector<double> states = in[4].to_doubles();
  std::vector<double> cells = in[5].to_doubles();
  std::vector<double> y(element_count(result.shape));
  std::vector<double> sums(width);
  for (int64_t n = 0; n < batch; ++n) {
    const int64_t length = in[3].elements<int64_t>()[n];
    if (length < 0 || length > steps)
      throw InvalidInput(fmt::format("a sequence of {} steps has the length {}", steps, length));
    double* h = &states[n * hidden];
    double* c = &cells[n * hidden];
    for (int64_t step = 0; step < length; ++step) {
      const int64_t row = (op.reverse ? length - 1 - step : step) * batch + n;
      for (int64_t i = 0; i < width; ++i)
        sums[i] = std::inner_product(h, h + hidden, &weights[i * hidden], double{bias[i]});
      for (int64_t i = 0; i < hidden; ++i) {
        const auto x = [&](int64_t part) { return gates[row * width + part * hidden + i]; };
        const auto gate = [&](int64_t part) { return x(part) + sums[part * hidden + i]; };
        if (op.kind == CellKind::kLstm) {
          c[i] = sigmoid(gate(1)) * c[i] + sigmoid(gate(0)) * std::tanh(gate(2));
          h[i] = sigmoid(gate(3)) * std::tanh(c[i]);
        } else if (op.kind == CellKind::kGru) {
          const double next = std::tanh(x(2) + sigmoid(gate(0)) * sums[2 * hidden + i]);
          h[i] = next + sigmoid(gate(1)) * (h[i] - next);
        } else {
          h[i] = op.kind == CellKind::kTanh ? std::tanh(gate(0)) : std::max(gate(0), 0.0);
        }
        y[row * hidden + i] = h[i];
      }
    }
  }
  return {Tensor::from_doubles(result, y), Tensor::from_doubles(in[4].type(), states),
          Tensor::from_doubles(in[5].type(), cells)};
}

}  // namespace avocet::reference
