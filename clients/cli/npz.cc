#include "clients/cli/npz.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/files.h"
#include "drivers/reference/reference.h"

namespace avocet::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kSuffix = ".npy";
constexpr size_t kMaxHeaderBytes = 65'535;

// In the order of DType.
constexpr std::array<std::string_view, 12> kTypeCodes{"f4", "f8", "i1", "u1", "i2", "i4",
                                                      "i8", "b1", "f2", "u2", "u4", "u8"};

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

Source source_of(const Bytes& bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

// Null on failure. The archive takes a share in the source.
Archive open_archive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (archive) zip_source_keep(source.get());
  return archive;
}

class Member {
 public:
  Member(zip_t* archive, zip_uint64_t index) : file_(zip_fopen_index(archive, index, 0), zip_fclose) {
    require(file_ != nullptr, "{}", zip_strerror(archive));
  }

  Bytes read(size_t size) {
    Bytes bytes = Bytes::allocate(size);
    const zip_int64_t got = zip_fread(file_.get(), bytes.data(), size);
    require(got >= 0, "it is damaged: {}", zip_file_strerror(file_.get()));
    require(static_cast<size_t>(got) == size, "it is truncated");
    return bytes;
  }

  // libzip checks the checksum when it reaches the end.
  void expect_end() {
    char extra = 0;
    const zip_int64_t got = zip_fread(file_.get(), &extra, 1);
    require(got >= 0, "it is damaged: {}", zip_file_strerror(file_.get()));
    require(got == 0, "it holds more than its shape says");
  }

 private:
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
};

// The header is a Python dictionary. Returns it from the key's value on.
std::string_view field(std::string_view header, std::string_view key) {
  const size_t at = header.find(fmt::format("'{}':", key));
  require(at != std::string_view::npos, "its header has no {}", key);
  return header.substr(std::min(header.size(), header.find_first_not_of(' ', at + key.size() + 3)));
}

Shape parse_shape(std::string_view text) {
  require(text.starts_with('(') && text.find(')') != std::string_view::npos, "its shape cannot be read");
  text = text.substr(1, text.find(')') - 1);
  Shape shape;
  // Python 2 wrote an L after each number.
  for (size_t at = 0; (at = text.find_first_not_of(" ,L", at)) != std::string_view::npos;) {
    const auto parsed = std::from_chars(text.data() + at, text.data() + text.size(), shape.emplace_back());
    require(parsed.ec == std::errc() && shape.back() >= 0, "its shape cannot be read");
    require(shape.size() <= kMaxRank, "it has more than {} axes", kMaxRank);
    at = parsed.ptr - text.data();
  }
  return shape;
}

DType parse_type(std::string_view text) {
  const std::string_view code = text.size() > 4 && text[0] == '\'' && text[4] == '\'' ? text.substr(2, 2) : "";
  const auto* found = std::ranges::find(kTypeCodes, code);
  if (found == kTypeCodes.end()) {
    throw Error(fmt::format("its element type {} is not supported", text.substr(0, text.find(','))),
                fmt::format("use astype() to make it one of {}", fmt::join(enum_names<DType>(), ", ")));
  }
  return static_cast<DType>(found - kTypeCodes.begin());
}

Tensor read_array(Member member, uint64_t member_bytes) {
  const Bytes start = member.read(kMagic.size() + 2);
  require(start.text().starts_with(kMagic), "it is not a NumPy array");
  const int version = start.text()[kMagic.size()];
  require(version >= 1 && version <= 3, "it has the unknown format version {}", version);
  const Bytes length = member.read(version == 1 ? 2 : 4);
  uint32_t header_bytes = 0;
  std::memcpy(&header_bytes, length.data(), length.size());
  require(header_bytes <= kMaxHeaderBytes, "its header is too long");
  const Bytes header = member.read(header_bytes);

  const std::string_view description = field(header.text(), "descr");
  TensorType type{.dtype = parse_type(description), .shape = parse_shape(field(header.text(), "shape"))};
  require(type.byte_size() < member_bytes, "it is truncated");
  const Bytes bytes = member.read(type.byte_size());
  member.expect_end();

  const size_t width = size_of(type.dtype);
  if (description[1] == '>') {
    for (size_t at = 0; at < bytes.size(); at += width) std::reverse(bytes.data() + at, bytes.data() + at + width);
  }
  if (type.dtype == DType::kBool) {
    for (std::byte& byte : bytes.span()) byte = std::min(byte, std::byte{1});
  }
  if (!field(header.text(), "fortran_order").starts_with("True")) return {std::move(type), bytes};
  Transpose reverse_axes;
  for (int64_t axis = type.rank(); axis-- > 0;) reverse_axes.permutation.push_back(axis);
  std::ranges::reverse(type.shape);
  return reference::evaluate(reverse_axes, std::array{Tensor(std::move(type), bytes)}).at(0);
}

Bytes array_file(const Tensor& tensor) {
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(tensor.dtype()) == 1 ? '|' : '<', kTypeCodes.at(static_cast<size_t>(tensor.dtype())),
                  fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  const size_t prefix = kMagic.size() + 4;
  header.resize(round_up(prefix + header.size() + 1, kAlignment) - prefix, ' ');
  header.back() = '\n';
  const std::array<char, 4> version_and_length{1, 0, static_cast<char>(header.size() % 256),
                                               static_cast<char>(header.size() / 256)};
  header = fmt::format("{}{}{}", kMagic, fmt::join(version_and_length, ""), header);
  Bytes file = Bytes::allocate(header.size() + tensor.bytes().size());
  std::memcpy(file.data(), header.data(), header.size());
  std::ranges::copy(tensor.bytes().span(), file.data() + header.size());
  return file;
}

}  // namespace

std::vector<NamedTensor> read_npz(const std::filesystem::path& path) {
  const Bytes file = map_file(path);
  const Source source = source_of(file);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  if (!archive || file.size() == 0) {
    throw Error(
        fmt::format("{} is {}", path.string(), file.text().starts_with("PK") ? "truncated" : "not an .npz file"),
        "write it with numpy.savez(FILE, NAME=array)");
  }
  std::vector<NamedTensor> tensors;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    require(zip_stat_index(archive.get(), index, ZIP_FL_ENC_RAW, &entry) == 0, "{} is damaged", path.string());
    std::string name = entry.name;
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    tensors.push_back({name, with_context(fmt::format("{}: array {}", path.string(), quote(name)),
                                          [&] { return read_array(Member(archive.get(), index), entry.size); })});
  }
  return tensors;
}

void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> tensors) {
  // A zip file's dates are local and start in 1980. This is noon on its second day.
  std::tm date{.tm_hour = 12, .tm_mday = 2, .tm_year = 80, .tm_isdst = -1};
  const Source zipped = source_of({});
  Archive archive = open_archive(zipped, ZIP_TRUNCATE);
  if (!archive) throw std::bad_alloc();
  const auto check = [&](bool succeeded) {
    if (!succeeded) fail("cannot write {}: {}", path.string(), zip_strerror(archive.get()));
  };
  std::vector<Bytes> arrays;
  for (const NamedTensor& named : tensors) {
    const Source source = source_of(arrays.emplace_back(array_file(named.tensor)));
    const std::string name = named.name + std::string(kSuffix);
    const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source.get(), ZIP_FL_OVERWRITE);
    check(index >= 0);
    zip_source_keep(source.get());
    check(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
    check(zip_file_set_mtime(archive.get(), index, std::mktime(&date), 0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();

  zip_stat_t written;
  require(zip_source_stat(zipped.get(), &written) == 0 && zip_source_open(zipped.get()) == 0, "cannot write {}",
          path.string());
  arrays.clear();
  const Bytes file = Bytes::allocate(written.size);
  require(zip_source_read(zipped.get(), file.data(), file.size()) == static_cast<zip_int64_t>(file.size()),
          "cannot write {}", path.string());
  write_file(path, file.text());
}

}  // namespace avocet::cli
