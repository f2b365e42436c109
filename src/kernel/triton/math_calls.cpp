// The arithmetic that a kernel leaves to the back end. Operand 0 is the result.
#include <mutex>
#include <unordered_map>

#include "kernel/triton/program.h"

namespace foothill::kernel::triton {
namespace {

constexpr size_t kMaxArguments = 4;

TileMath::BlockFunction function_named(std::string_view name, DType type) {
  using enum foothill::Function;
  static const auto& built_ins = *new std::unordered_map<std::string_view, foothill::Function>{
      {"exp", exp},     {"expm1", expm1},   {"log", log},     {"log1p", log1p}, {"log2", log2},
      {"log10", log10}, {"sin", sin},       {"cos", cos},     {"tan", tan},     {"asin", asin},
      {"acos", acos},   {"atan", atan},     {"atan2", atan2}, {"sinh", sinh},   {"cosh", cosh},
      {"tanh", tanh},   {"asinh", asinh},   {"acosh", acosh}, {"atanh", atanh}, {"erf", erf},
      {"erfc", erfc},   {"erfinv", erfinv}, {"pow", pow},     {"fmod", fmod}};
  const auto found = built_ins.find(name);
  return found == built_ins.end() ? tile_math().libdevice(name) : tile_math().function(found->second, type);
}

// All are dense.
RuntimeCall elementwise_call(const CallSpec& spec) {
  const TileMath::BlockFunction function = function_named(spec.text("function"), spec.dtype(0));
  if (function == nullptr || spec.size() > kMaxArguments + 1)
    not_built("The function {} in a Triton kernel", spec.text("function"));
  std::vector<CallSpec::Operand> inputs;
  for (size_t operand = 1; operand < spec.size(); ++operand) inputs.push_back(spec[operand]);
  return [function, result = spec[0], inputs](Program& /*program*/, const int64_t* words) {
    std::array<const void*, kMaxArguments> arguments{};
    for (size_t input = 0; input < inputs.size(); ++input) arguments[input] = inputs[input].data(words);
    function(result.data(words), arguments.data(), result.view(words).numel());
    return 0;
  };
}

// Both are dense, and one is f32.
RuntimeCall convert_call(const CallSpec& spec) {
  const TileMath::Converter convert = tile_math().converter(spec.dtype(1), spec.dtype(0));
  if (convert == nullptr) not_built("A cast from {} to {} in a Triton kernel", spec.dtype(1), spec.dtype(0));
  return [convert, to = spec[0], from = spec[1]](Program& /*program*/, const int64_t* words) {
    convert(to.data(words), from.data(words), to.view(words).numel());
    return 0;
  };
}

View matrix_of(const View& batch) {
  return {.shape = batch.shape.last(2), .strides = batch.strides.last(2), .dtype = batch.dtype};
}

// The product, a, b, and what the sums start from unless that is zero. There may be an axis of batches.
RuntimeCall matmul_call(const CallSpec& spec) {
  struct Prepared {
    std::once_flag once;
    TileMath::Product multiply;  // each call has the same layouts
  };
  const bool accumulates = spec.size() > 3;
  return [product = spec[0], a = spec[1], b = spec[2], start = spec[accumulates ? 3 : 0], accumulates,
          hf32 = spec.flag("hf32"),
          prepared = std::make_shared<Prepared>()](Program& program, const int64_t* words) {
    const View sums = product.view(words);
    std::call_once(prepared->once, [&] {
      prepared->multiply = program.math.product(matrix_of(a.view(words)), matrix_of(b.view(words)),
                                                matrix_of(sums), accumulates, hf32);
    });
    if (accumulates) program.math.copy(sums, start.view(words));
    for (int64_t batch = 0; batch < (sums.rank() == 2 ? 1 : sums.shape[0]); ++batch) {
      const auto matrix = [&](const CallSpec::Operand& operand) {
        return operand.data(words) + bytes_of(operand.dtype, batch * operand.view(words).strides[0]);
      };
      prepared->multiply(matrix(a), matrix(b), matrix(product));
    }
    return 0;
  };
}

// Along the last axis.
RuntimeCall sort_call(const CallSpec& spec) {
  return [sorted = spec[0], input = spec[1], descending = spec.flag("descending")](Program& program,
                                                                                   const int64_t* words) {
    program.math.copy(sorted.view(words), input.view(words));
    program.math.sort(sorted.view(words), descending);
    return 0;
  };
}

}  // namespace

RuntimeCall math_call(const CallSpec& spec) {
  if (spec.name() == "elementwise") return elementwise_call(spec);
  if (spec.name() == "convert") return convert_call(spec);
  if (spec.name() == "matmul") return matmul_call(spec);
  return spec.name() == "sort" ? sort_call(spec) : nullptr;
}

}  // namespace foothill::kernel::triton
