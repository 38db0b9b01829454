#include "graph/model.h"

#include <xxhash.h>

#include <bit>
#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "graph/verifier.h"

namespace avocet {

BOOST_DESCRIBE_STRUCT(Rescale, (), (multiplier, shift))
BOOST_DESCRIBE_STRUCT(TensorType, (), (dtype, shape, quantization))
BOOST_DESCRIBE_STRUCT(Node, (), (name, op, inputs, outputs, regions))
BOOST_DESCRIBE_STRUCT(Port, (), (name, value))
BOOST_DESCRIBE_STRUCT(Graph, (), (values, nodes, inputs, outputs))
BOOST_DESCRIBE_STRUCT(Model, (), (graph, recipe, source_format))

namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kSignature{
    "\x89"
    "AVM\r\n\x1a\n",
    8};
constexpr uint64_t kFormatVersion = 1;
// Longer lists of numbers go among the weights, where they take less room and need no parsing.
constexpr size_t kLongestInlineList = 16;

struct Header {
  std::array<char, 8> signature{};
  uint64_t version = 0;
  uint64_t checksum = 0;  // XXH3 of all that follows the header
  uint64_t description_bytes = 0;
  uint64_t data_bytes = 0;
  std::array<uint64_t, 3> reserved{};
};
static_assert(sizeof(Header) == kAlignment);

template <typename T>
concept Described = boost::describe::has_describe_members<T>::value;

template <typename T>
concept Packable = std::is_arithmetic_v<T> || std::is_same_v<T, Rescale>;

template <typename T, typename Visitor>
void for_each_field(T& object, const Visitor& visitor) {
  using Fields = boost::describe::describe_members<std::remove_const_t<T>, boost::describe::mod_public>;
  boost::mp11::mp_for_each<Fields>([&](auto field) { visitor(field.name, object.*field.pointer); });
}

class Writer {
 public:
  // The data section, in order. The parts point into the model.
  std::vector<std::string_view> parts;
  size_t data_bytes = 0;

  template <typename T>
  Json write(const T& value) {
    if constexpr (Described<T>) {
      Json object = Json::object();
      for_each_field(value, [&](const char* name, const auto& field) { put(object, name, write(field)); });
      return object;
    } else if constexpr (std::is_enum_v<T>) {
      return name_of(value);
    } else if constexpr (std::is_floating_point_v<T>) {
      return std::isfinite(value) ? Json(value) : Json(std::to_string(value));
    } else {
      return value;
    }
  }

  template <typename T>
  Json write(const std::optional<T>& value) {
    return value ? write(*value) : Json();
  }

  template <typename T>
  Json write(const std::vector<T>& list) {
    if constexpr (Packable<T>) {
      if (list.size() > kLongestInlineList) return store(Bytes::borrow(list.data(), list.size() * sizeof(T)));
    }
    return write_each(list);
  }

  template <typename T>
  Json write(const std::deque<T>& list) {
    return write_each(list);
  }

  template <typename T>
  Json write(const std::map<std::string, T>& map) {
    Json object = Json::object();
    for (const auto& [key, value] : map) object[key] = write(value);
    return object;
  }

  Json write(const Op& op) {
    Json object = std::visit([&](const auto& primitive) { return write(primitive); }, op);
    object["primitive"] = primitive_name(op);
    return object;
  }

  Json write(const Value& value) {
    Json object = write(value.type);
    if (value.constant) object["data"] = store(value.constant->bytes());
    return object;
  }

 private:
  static void put(Json& object, const char* name, Json value) {
    if (!value.is_null()) object[name] = std::move(value);
  }

  template <typename List>
  Json write_each(const List& list) {
    Json array = Json::array();
    for (const auto& element : list) array.push_back(write(element));
    return array;
  }

  Json store(const Bytes& bytes) {
    static constexpr std::array<char, kAlignment> kZeros{};
    Json place{{"offset", data_bytes}, {"bytes", bytes.size()}};
    const size_t padded = round_up(bytes.size(), kAlignment);
    parts.push_back(bytes.text());
    parts.emplace_back(kZeros.data(), padded - bytes.size());
    data_bytes += padded;
    return place;
  }
};

// A field that the file lacks keeps its default, so that older files open. One that we lack is refused, since ignoring
// it could change the answer.
class Reader {
 public:
  explicit Reader(Bytes data) : data_(std::move(data)) {}

  template <typename T>
  void read(const Json& json, T& value) {
    if constexpr (Described<T>) {
      read_fields(json, value, 0);
    } else if constexpr (std::is_enum_v<T>) {
      value = parse_enum<T>(json.get<std::string>());
    } else if constexpr (std::is_floating_point_v<T>) {
      value =
          static_cast<T>(json.is_string() ? std::strtod(json.get<std::string>().c_str(), nullptr) : json.get<double>());
    } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      require(json.is_number_integer() && std::in_range<T>(json.get<int64_t>()), "an integer is out of range");
      value = static_cast<T>(json.get<int64_t>());
    } else {
      json.get_to(value);
    }
  }

  template <typename T>
  void read(const Json& json, std::optional<T>& value) {
    read(json, value.emplace());
  }

  template <typename T>
  void read(const Json& json, std::vector<T>& list) {
    list.clear();
    if constexpr (Packable<T>) {
      if (json.is_object()) {
        const Bytes bytes = stored(json);
        list.resize(bytes.size() / sizeof(T));
        std::copy_n(bytes.data(), list.size() * sizeof(T), reinterpret_cast<std::byte*>(list.data()));
        return;
      }
    }
    read_each(json, list);
  }

  template <typename T>
  void read(const Json& json, std::deque<T>& list) {
    read_each(json, list);
  }

  template <typename T>
  void read(const Json& json, std::map<std::string, T>& map) {
    for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) read(value, map[key]);
  }

  void read(const Json& json, Op& op) {
    const size_t index = index_of_name(primitive_names(), json.at("primitive").get<std::string>());
    boost::mp11::mp_with_index<std::variant_size_v<Op>>(index, [&](auto i) { read_fields(json, op.emplace<i>(), 1); });
  }

  void read(const Json& json, Value& value) {
    const bool is_constant = json.contains("data");
    read_fields(json, value.type, is_constant ? 1 : 0);
    if (is_constant) value.constant = Tensor(value.type, stored(json.at("data")));
  }

  void read(const Json& json, Graph& graph) {
    require(depth_++ <= kMaxRegionDepth, "regions are nested more than {} deep", kMaxRegionDepth);
    read_fields(json, graph, 0);
    --depth_;
  }

 private:
  static const Json* find(const Json& object, const char* name) {
    const auto found = object.find(name);
    return found == object.end() ? nullptr : &*found;
  }

  // `known` counts the keys that the caller reads itself.
  template <typename T>
  void read_fields(const Json& json, T& value, size_t known) {
    for_each_field(value, [&](const char* name, auto& field) {
      if (const Json* entry = find(json, name)) {
        read(*entry, field);
        ++known;
      }
    });
    require(json.is_object() && json.size() == known, "it has a field that this release does not know");
  }

  template <typename List>
  void read_each(const Json& json, List& list) {
    for (const Json& element : json.get_ref<const Json::array_t&>()) read(element, list.emplace_back());
  }

  Bytes stored(const Json& place) const {
    return data_.slice(place.at("offset").get<size_t>(), place.at("bytes").get<size_t>());
  }

  Bytes data_;
  int depth_ = 0;
};

uint64_t checksum(std::span<const std::string_view> parts) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  XXH3_64bits_reset(state.get());
  for (const std::string_view part : parts) XXH3_64bits_update(state.get(), part.data(), part.size());
  return XXH3_64bits_digest(state.get());
}

Header read_header(const Bytes& file) {
  constexpr const char* kCopyAgain = "copy or convert the model again";
  if (!has_model_signature(file)) {
    throw Error(file.size() == 0 ? "the file is empty" : "it is not an .avm file",
                "make one with: avocet convert SOURCE -o MODEL.avm");
  }
  if (file.size() < sizeof(Header)) throw Error("the file is truncated within its header", kCopyAgain);
  Header header;
  std::memcpy(&header, file.data(), sizeof header);
  if (header.version != kFormatVersion) {
    throw Error(
        fmt::format("it has format version {}, and this release reads version {}", header.version, kFormatVersion),
        "upgrade Avocet, or convert the model with this release");
  }
  const size_t body = file.size() - sizeof header;
  if (header.description_bytes > body || header.data_bytes > body - header.description_bytes) {
    throw Error(fmt::format("the file is truncated: it has {} of {} bytes", file.size(),
                            sizeof header + header.description_bytes + header.data_bytes),
                kCopyAgain);
  }
  const std::string_view content = file.text().substr(sizeof header);
  if (header.checksum != checksum({&content, 1})) throw Error("the file is damaged: its checksum is wrong", kCopyAgain);
  return header;
}

}  // namespace

bool has_model_signature(const Bytes& file) { return file.text().starts_with(kSignature); }

Model parse_model(const Bytes& file) {
  const Header header = read_header(file);
  constexpr const char* kHint = "if a newer release wrote it, upgrade Avocet; otherwise convert the model again";
  Model model;
  try {
    Reader reader(file.slice(sizeof header + header.description_bytes, header.data_bytes));
    reader.read(Json::parse(file.slice(sizeof header, header.description_bytes).text()), model);
    verify(model.graph);
  } catch (const std::exception& error) {
    throw Error(fmt::format("the model is not valid: {}", error.what()), kHint);
  }
  return model;
}

Model load_model(const std::filesystem::path& path) {
  const Bytes file = map_file(path);
  return with_context(path.string(), [&] { return parse_model(file); });
}

void save_model(const Model& model, const std::filesystem::path& path) {
  verify(model.graph);
  Writer writer;
  std::string description = writer.write(model).dump(-1, ' ', false, Json::error_handler_t::replace);
  description.resize(round_up(description.size(), kAlignment), ' ');
  writer.parts.insert(writer.parts.begin(), description);

  Header header{.version = kFormatVersion,
                .checksum = checksum(writer.parts),
                .description_bytes = description.size(),
                .data_bytes = writer.data_bytes};
  std::ranges::copy(kSignature, header.signature.begin());
  writer.parts.insert(writer.parts.begin(), Bytes::borrow(&header, sizeof header).text());
  write_file(path, writer.parts);
}

}  // namespace avocet
