// Element-wise nodes on masks and indices, and between types. Each is one exact operation, in a loop that the compiler
// vectorises.
#include <cmath>

#include "drivers/cpu/elementwise.h"
#include "drivers/reference/reference.h"

namespace avocet::cpu {
namespace {

template <typename T>
const T* row_of(const MapSource& source, int64_t row) {
  return static_cast<const T*>(source.data) + row * source.stride;
}

template <typename In, typename Out, typename Function>
void map_one(const Map& map, const Function& function) {
  for (int64_t row = 0, columns = map.columns; row < map.rows; ++row) {
    const In* a = row_of<In>(map.a, row);
    Out* out = static_cast<Out*>(map.out) + row * map.out_stride;
    for (int64_t i = 0; i < columns; ++i) out[i] = function(a[i]);
  }
}

template <typename In, typename Out, typename Function>
void map_two(const Map& map, const MapParameters& /*parameters*/) {
  for (int64_t row = 0, columns = map.columns; row < map.rows; ++row) {
    const In* a = row_of<In>(map.a, row);
    const In* b = row_of<In>(map.b, row);
    Out* out = static_cast<Out*>(map.out) + row * map.out_stride;
    if (map.a.splat) {
      std::transform(b, b + columns, out, [x = *a](In y) { return Function()(x, y); });
    } else if (map.b.splat) {
      std::transform(a, a + columns, out, [y = *b](In x) { return Function()(x, y); });
    } else {
      std::transform(a, a + columns, b, out, Function());
    }
  }
}

// The condition is in `c`.
template <typename T>
void select(const Map& map, const MapParameters& /*parameters*/) {
  const int64_t step_a = map.a.splat ? 0 : 1;
  const int64_t step_b = map.b.splat ? 0 : 1;
  const int64_t step_c = map.c.splat ? 0 : 1;
  for (int64_t row = 0, columns = map.columns; row < map.rows; ++row) {
    const T* a = row_of<T>(map.a, row);
    const T* b = row_of<T>(map.b, row);
    const auto* c = row_of<uint8_t>(map.c, row);
    T* out = static_cast<T*>(map.out) + row * map.out_stride;
    for (int64_t i = 0; i < columns; ++i) {
      // Without a branch, since conditions are hard to foresee.
      const T mask = c[i * step_c] != 0 ? ~T{0} : T{0};
      out[i] = (a[i * step_a] & mask) | (b[i * step_b] & ~mask);
    }
  }
}

template <typename To, typename From>
To converted(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
    return x > static_cast<From>(Limits::min()) ? static_cast<To>(x) : std::isnan(x) ? 0 : Limits::min();
  } else {
    return static_cast<To>(x);
  }
}

// Returns visit(a value of the type), for the types that models compute masks and indices in.
template <typename Visit>
MapKernel for_type(DType dtype, const Visit& visit) {
  if (dtype == DType::kFloat32) return visit(float{});
  if (dtype == DType::kInt32) return visit(int32_t{});
  if (dtype == DType::kInt64) return visit(int64_t{});
  return dtype == DType::kUint8 || dtype == DType::kBool ? visit(uint8_t{}) : nullptr;
}

MapKernel cast_kernel(DType from, DType to) {
  return for_type(from, [&]<typename From>(From) -> MapKernel {
    if (to == DType::kBool) {
      return [](const Map& map, const MapParameters&) { map_one<From, uint8_t>(map, [](From x) { return x != 0; }); };
    }
    return for_type(to, []<typename To>(To) -> MapKernel {
      return
          [](const Map& map, const MapParameters&) { map_one<From, To>(map, [](From x) { return converted<To>(x); }); };
    });
  });
}

MapKernel compare_kernel(DType dtype, CompareKind kind) {
  return for_type(dtype, [&]<typename T>(T) {
    if (kind == CompareKind::kEqual) return map_two<T, uint8_t, std::equal_to<>>;
    return kind == CompareKind::kLess ? map_two<T, uint8_t, std::less<>> : map_two<T, uint8_t, std::less_equal<>>;
  });
}

MapKernel integer_kernel(DType dtype, BinaryKind kind) {
  return for_type(dtype, [&]<typename T>(T) -> MapKernel {
    if constexpr (std::is_integral_v<T>) {
      using Wrapping = std::make_unsigned_t<T>;
      if (kind == BinaryKind::kMin) return map_two<T, T, decltype([](T a, T b) { return std::min(a, b); })>;
      if (kind == BinaryKind::kMax) return map_two<T, T, decltype([](T a, T b) { return std::max(a, b); })>;
      if (dtype == DType::kBool) return nullptr;
      if (kind == BinaryKind::kAdd) return map_two<Wrapping, Wrapping, std::plus<Wrapping>>;
      if (kind == BinaryKind::kSub) return map_two<Wrapping, Wrapping, std::minus<Wrapping>>;
      if (kind == BinaryKind::kMul) return map_two<Wrapping, Wrapping, std::multiplies<Wrapping>>;
    }
    return nullptr;
  });
}

void negate_mask(const Map& map, const MapParameters& /*parameters*/) {
  map_one<uint8_t, uint8_t>(map, [](uint8_t x) { return x == 0; });
}

// Trigonometry is rare outside constants, so it gets threads but stays in doubles.
void apply_in_doubles(const Map& map, const MapParameters& parameters) {
  const Unary op{static_cast<UnaryKind>(parameters.kind)};
  map_one<float, float>(map, [&](float x) { return static_cast<float>(reference::apply(op, x)); });
}

}  // namespace

MapCall typed_map_call(const Graph& graph, const Node& node) {
  const DType dtype = graph.type(node.inputs[0]).dtype;
  if (node.as<Select>() != nullptr) {
    const size_t bytes = size_of(graph.type(node.outputs[0]).dtype);
    return {bytes == 1   ? select<uint8_t>
            : bytes == 4 ? select<uint32_t>
            : bytes == 8 ? select<uint64_t>
                         : nullptr,
            {},
            3};
  }
  if (const auto* op = node.as<Cast>()) return {cast_kernel(dtype, op->to)};
  if (const auto* op = node.as<Compare>()) return {compare_kernel(dtype, op->kind), {}, 2};
  if (const auto* op = node.as<Binary>()) return {integer_kernel(dtype, op->kind), {}, 2};
  const auto* op = node.as<Unary>();
  if (op != nullptr && dtype == DType::kFloat32) return {apply_in_doubles, {.kind = static_cast<int>(op->kind)}};
  return {op != nullptr && dtype == DType::kBool && op->kind == UnaryKind::kNot ? negate_mask : nullptr};
}

}  // namespace avocet::cpu
