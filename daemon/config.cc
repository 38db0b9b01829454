#include "daemon/config.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>

#include "base/files.h"
#include "vision/video_source.h"

namespace avocet::daemon {
namespace {

constexpr size_t kLargestFile = 1 << 20;
constexpr size_t kMebibyte = 1 << 20;

// Reads one table, and remembers which keys were asked for so that the others can be refused. No message quotes a
// value, which could be a password.
class Table {
 public:
  Table(const toml::table& table, const std::filesystem::path& file) : table_(table), file_(file) {}

  std::optional<std::string> text(std::string_view key) {
    const toml::node* node = find(key, &toml::node::is_string, "text in quotes");
    return node != nullptr ? node->value<std::string>() : std::nullopt;
  }

  std::string required_text(std::string_view key) {
    std::optional<std::string> value = text(key);
    if (!value) missing_.push_back(key);
    return std::move(value).value_or("");
  }

  // For text that `parse` turns into a value or refuses.
  template <typename Value>
  void parsed(std::string_view key, Value& value, Value (*parse)(std::string_view)) {
    if (const auto written = text(key)) {
      value = with_context(place(table_.get(key)->source()), [&] { return parse(*written); });
    }
  }

  std::filesystem::path path(std::string_view key) {
    const std::string written = text(key).value_or("");
    return written.empty() ? std::filesystem::path() : file_.parent_path() / written;
  }

  bool flag(std::string_view key, bool otherwise) {
    const toml::node* node = find(key, &toml::node::is_boolean, "true or false");
    return node != nullptr ? node->value_or(otherwise) : otherwise;
  }

  int64_t count(std::string_view key, int64_t otherwise, int64_t least, int64_t most) {
    const toml::node* node = find(key, &toml::node::is_integer, "a whole number");
    if (node == nullptr) return otherwise;
    const int64_t value = node->as_integer()->get();
    require(value >= least && value <= most, "{}: {} must be from {} to {}", place(node->source()), key, least, most);
    return value;
  }

  std::optional<float> fraction(std::string_view key) {
    const toml::node* node = find(key, &toml::node::is_number, "a number");
    if (node == nullptr) return std::nullopt;
    const double value = node->value_or(-1.0);
    require(value >= 0 && value <= 1, "{}: {} must be from 0 to 1", place(node->source()), key);
    return static_cast<float>(value);
  }

  std::optional<Table> table(std::string_view key) {
    const toml::node* node = find(key, &toml::node::is_table, fmt::format("a table, written [{}]", key));
    if (node == nullptr) return std::nullopt;
    return Table(*node->as_table(), file_);
  }

  std::vector<Table> tables(std::string_view key) {
    std::vector<Table> found;
    const toml::node* node = find(key, &toml::node::is_array_of_tables, fmt::format("written [[{}]]", key));
    if (node == nullptr) return found;
    for (const toml::node& each : *node->as_array()) found.emplace_back(*each.as_table(), file_);
    return found;
  }

  // A misspelt key also leaves one missing, and the misspelling is the more useful of the two to hear about.
  void finish() const {
    for (const auto& [key, node] : table_) {
      if (std::ranges::find(known_, key.str()) != known_.end()) continue;
      throw Error(fmt::format("{}: unknown key {}", place(node.source()), quote(key.str())),
                  fmt::format("the keys here are {}", fmt::join(known_, ", ")));
    }
    require(missing_.empty(), "{}: this table needs {}", place(table_.source()), fmt::join(missing_, " and "));
  }

 private:
  std::string place(const toml::source_region& region) const {
    return fmt::format("{}, line {}", file_.string(), region.begin.line);
  }

  const toml::node* find(std::string_view key, bool (toml::node::*has_type)() const noexcept, std::string_view type) {
    known_.push_back(key);
    const toml::node* node = table_.get(key);
    if (node != nullptr) require((node->*has_type)(), "{}: {} must be {}", place(node->source()), key, type);
    return node;
  }

  const toml::table& table_;
  const std::filesystem::path& file_;
  std::vector<std::string_view> known_;
  std::vector<std::string_view> missing_;
};

toml::table parse_toml(const std::filesystem::path& path) {
  const Bytes file = map_file(path);
  require(file.size() <= kLargestFile, "{} is larger than the 1 MiB that a configuration may have", path.string());
  try {
    return toml::parse(file.text());
  } catch (const toml::parse_error& error) {
    throw Error(fmt::format("{}, line {}: {}", path.string(), error.source().begin.line, error.description()),
                "the file must be TOML, in UTF-8");
  }
}

void read_limits(Table& table, Limits& limits) {
  SchedulerLimits& scheduler = limits.scheduler;
  scheduler.workers = table.count("workers", scheduler.workers, 0, 256);
  scheduler.queued_jobs = table.count("queued_requests", scheduler.queued_jobs, 1, 65536);
  scheduler.queued_bytes = table.count("queued_mib", scheduler.queued_bytes / kMebibyte, 1, 65536) * kMebibyte;
  limits.message_bytes = table.count("message_mib", limits.message_bytes / kMebibyte, 1, 2047) * kMebibyte;
  limits.request_time = std::chrono::seconds(table.count("request_seconds", limits.request_time.count(), 1, 86400));
  limits.cameras = table.count("cameras", limits.cameras, 0, 1024);
  table.finish();
}

CameraConfig read_camera(Table& table, const std::filesystem::path& folder) {
  CameraConfig camera{.name = table.required_text("name"),
                      .source = table.required_text("source"),
                      .model = table.required_text("model"),
                      .threshold = table.fraction("threshold"),
                      .loop = table.flag("loop", true)};
  table.finish();
  if (vision::source_kind(camera.source) == vision::SourceKind::kFile) camera.source = folder / camera.source;
  return camera;
}

}  // namespace

Config read_config(const std::filesystem::path& path) {
  const toml::table root = parse_toml(path);
  Table table(root, path);
  Config config;
  config.models = table.path("models");
  config.media = table.path("media");
  config.device = table.text("device").value_or(config.device);
  config.threads = table.count("threads", config.threads, 0, 256);
  table.parsed("grpc", config.grpc, parse_address);
  config.insecure_open_network = table.flag("insecure_open_network", false);
  table.parsed("log_level", config.log_level, parse_enum<LogLevel>);
  std::optional<Table> limits = table.table("limits");
  std::vector<Table> cameras = table.tables("camera");
  table.finish();

  if (limits) read_limits(*limits, config.limits);
  for (Table& camera : cameras) config.cameras.push_back(read_camera(camera, path.parent_path()));
  return config;
}

void check_config(const Config& config) {
  if (config.models.empty()) {
    throw Error("no folder of models is given", "add --models DIR, or set models in the configuration file");
  }
  if (!config.grpc.loopback && !config.insecure_open_network) {
    throw Error(fmt::format("{} is not a loopback address, and the daemon has neither encryption nor authentication",
                            to_string(config.grpc)),
                "reach it through an SSH tunnel, or add --insecure-open-network to give the whole network its use");
  }
}

}  // namespace avocet::daemon
