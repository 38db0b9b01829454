#include "converter/importers/paddle/parameters.h"

#include <bit>
#include <fstream>

#include "base/error.h"
#include "converter/importers/source_files.h"

namespace avocet::importers::paddle {
namespace {

namespace fs = std::filesystem;

bool is_half(const file::TensorType& type) {
  return type.element_type() == kFloat16 || type.element_type() == kBfloat16;
}

// The type of the bits, for one that is not used as it is stored.
TensorType storage_type(file::TensorType type) {
  constexpr int kInt16 = 1;
  constexpr int kUint8 = 20;
  if (is_half(type)) type.set_element_type(kInt16);
  if (type.element_type() == 0) type.set_element_type(kUint8);
  return type_of(type);
}

// Reads each tensor straight into its own memory. Paddle's headers leave elements misaligned, so a file that was read
// whole would be held twice.
class ParameterFile {
 public:
  explicit ParameterFile(const fs::path& path, int64_t offset = 0)
      : path_(path), stream_(path, std::ios::binary), position_(offset) {
    std::error_code error;
    size_ = static_cast<int64_t>(fs::file_size(path, error));
    if (error || !stream_ || size_ == 0) read_source(path);  // which says what is wrong
  }

  int64_t position() const { return position_; }

  // A stored tensor is a version, its sequence offsets, another version, its type and its elements.
  file::TensorType read_header(const file::Variable& variable) {
    const auto check = [&](bool condition) {
      if (!condition) mismatch(fmt::format("it has no tensor where {} should be", quote(variable.name())));
    };
    check(number<int32_t>() == 0);
    for (auto levels = number<int64_t>(); levels > 0; --levels) skip(number<int64_t>());
    check(number<int32_t>() == 0);
    const Bytes header = take(number<int32_t>());
    file::TensorType stored;
    check(stored.ParseFromArray(header.data(), static_cast<int>(header.size())));
    const file::TensorType& declared = variable.type().dense().tensor();
    const TensorType type = storage_type(stored);
    const TensorType wanted = storage_type(declared);
    // Tools that shrink weights leave their declarations as they were.
    const bool is_shrunk = declared.element_type() == kFloat32 && size_of(type.dtype) < sizeof(float);
    // Paddle's quantiser stores a list of scales as a row.
    const bool is_row = wanted.rank() == 1 && type.shape == Shape{1, wanted.shape[0]};
    if ((type.dtype != wanted.dtype && !is_shrunk) || !(is_row || compatible(type.shape, wanted.shape))) {
      mismatch(fmt::format("{} is {}, not {}", quote(variable.name()), to_string(type), to_string(wanted)));
    }
    return stored;
  }

  Tensor read(const file::Variable& variable) {
    const file::TensorType stored = read_header(variable);
    return stored_tensor(stored, take(static_cast<int64_t>(storage_type(stored).byte_size())));
  }

  void skip(int64_t size) {
    if (size < 0 || size > size_ - position_) {
      refuse(fmt::format("is truncated, or belongs to a smaller model: it ends after {} bytes", size_));
    }
    position_ += size;
  }

  void finish() const {
    if (position_ < size_) mismatch(fmt::format("{} bytes are left over", size_ - position_));
  }

 private:
  Bytes take(int64_t size) {
    skip(size);
    Bytes bytes = Bytes::allocate(size);
    stream_.seekg(position_ - size).read(reinterpret_cast<char*>(bytes.data()), size);
    require(stream_.good(), "cannot read {}", path_.string());
    return bytes;
  }

  template <typename Number>
  Number number() {
    return *reinterpret_cast<const Number*>(take(sizeof(Number)).data());
  }

  [[noreturn]] void mismatch(std::string_view detail) const {
    refuse(fmt::format("does not belong to this model: {}", detail));
  }

  [[noreturn]] void refuse(std::string_view what) const {
    read_source(path_);  // which knows a failed download
    throw Error(fmt::format("the weights file {} {}", quote(path_.filename().string()), what),
                "copy the file again, or name the right one with --weights FILE");
  }

  fs::path path_;
  std::ifstream stream_;
  int64_t size_ = 0;
  int64_t position_;
};

}  // namespace

Tensor stored_tensor(const file::TensorType& stored, Bytes elements) {
  const Tensor bits(storage_type(stored), std::move(elements));
  if (stored.element_type() == kFloat16) {
    return Tensor::from_doubles({.shape = bits.shape()},
                                Tensor({DType::kFloat16, bits.shape()}, bits.bytes()).to_doubles());
  }
  if (stored.element_type() == kBfloat16) {
    Tensor wide({.shape = bits.shape()});
    std::ranges::transform(bits.elements<int16_t>(), wide.elements<float>().begin(),
                           [](int16_t upper) { return std::bit_cast<float>(static_cast<uint32_t>(upper) << 16); });
    return wide;
  }
  const TensorType type = type_of(stored);
  return type.dtype == DType::kBool ? Tensor::from_integers(type, bits.to_integers()) : bits;
}

Parameters::Parameters(fs::path file, const file::Program& program, std::optional<StoredTensors> embedded,
                       const converter::ImportOptions& options)
    : program_file_(std::move(file)), folder_(program_file_.parent_path()), embedded_(std::move(embedded)) {
  for (const file::Variable& variable : program.blocks(0).variables()) {
    if (is_stored(variable)) variables_[variable.name()] = &variable;
  }
  if (options.random_weights) random_.emplace();
  if (fs::is_directory(options.weights)) {
    folder_ = options.weights;
  } else if (!options.weights.empty()) {
    combined_file_ = options.weights;
  } else if (program_file_.has_extension()) {
    combined_file_ = namesake(program_file_, ".pdiparams");
  }
  for (const char* name : {"__params__", "params"}) {
    if (!combined_file_ && fs::is_regular_file(folder_ / name)) combined_file_ = folder_ / name;
  }
}

std::optional<Tensor> Parameters::find(const std::string& name) {
  if (embedded_) {
    auto found = embedded_->extract(name);
    return found ? std::optional(std::move(found.mapped())) : std::nullopt;
  }
  const auto found = variables_.find(name);
  return found == variables_.end() ? std::nullopt : std::optional(load(*found->second));
}

Tensor Parameters::load(const file::Variable& variable) {
  const std::string& name = variable.name();
  if (combined_file_) {
    if (offsets_.empty()) index_combined_file();
    return ParameterFile(*combined_file_, offsets_.at(name)).read(variable);
  }
  const fs::path path = file_within(folder_, program_file_, name);
  if (!fs::exists(path)) {
    if (random_) return random_->make(type_of(variable.type().dense().tensor()));
    refuse_missing_weights(fmt::format("there is no .pdiparams or __params__ file, and none named {}", quote(name)));
  }
  ParameterFile file(path);
  Tensor tensor = file.read(variable);
  file.finish();
  return tensor;
}

void Parameters::index_combined_file() {
  ParameterFile file(combined_file_.value_or(""));
  for (const auto& [name, variable] : variables_) {
    offsets_[name] = file.position();
    file.skip(static_cast<int64_t>(storage_type(file.read_header(*variable)).byte_size()));
  }
  file.finish();
}

}  // namespace avocet::importers::paddle
