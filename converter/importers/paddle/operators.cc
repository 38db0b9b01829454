#include "converter/importers/formats.h"
#include "converter/importers/paddle/extra_operators.h"

namespace avocet::importers::paddle {

const OperatorTable& operators() {
  static const OperatorTable table =
      make_table({arithmetic_operators(), detection_operators(), layer_operators(), movement_operators(),
                  function_operators(), loss_operators(), placement_operators(), statistic_operators()});
  return table;
}

Listing list_operators() { return list_table(operators()); }

DType element_type(int64_t number) {
  static const std::map<int64_t, DType> types = {{0, DType::kBool},   {1, DType::kInt16},   {2, DType::kInt32},
                                                 {3, DType::kInt64},  {5, DType::kFloat32}, {6, DType::kFloat64},
                                                 {20, DType::kUint8}, {21, DType::kInt8}};
  if (number == 4) throw Error("the element type float16 is not supported", "export the model in float32");
  require(types.contains(number), "the element type {} is not supported", number);
  return types.at(number);
}

}  // namespace avocet::importers::paddle
