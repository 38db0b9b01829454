#include "daemon/repository.h"

#include <algorithm>
#include <charconv>

#include "daemon/errors.h"
#include "daemon/log.h"

namespace avocet::daemon {
namespace {

namespace fs = std::filesystem;

std::optional<uint64_t> parse_version(std::string_view text) {
  uint64_t version = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), version);
  return error == std::errc{} && end == text.end() ? std::optional(version) : std::nullopt;
}

// In order, so that every start does the same. Hidden entries are editors' and copy tools' unfinished files.
std::vector<fs::path> visible_entries(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator listing(folder, error);
  require(!error, "cannot read the folder {}: {}", folder.string(), error.message());
  std::vector<fs::path> entries;
  for (const fs::directory_entry& entry : listing) {
    if (!entry.path().filename().string().starts_with('.')) entries.push_back(entry.path());
  }
  std::ranges::sort(entries);
  return entries;
}

}  // namespace

void check_name(std::string_view name) {
  constexpr size_t kLongest = 128;
  const bool prints_as_itself = quote(name) == fmt::format("\"{}\"", name);
  if (name.empty() || name.size() > kLongest || name.find('/') != std::string_view::npos || !prints_as_itself) {
    // What was given is not repeated, since it may be a camera's URL in the wrong place.
    throw InvalidInput(
        fmt::format("a name must be 1 to {} bytes of printable text, without slashes or quotes", kLongest));
  }
}

Repository::Repository(const fs::path& folder, const std::shared_ptr<const Device>& device) {
  for (const fs::path& path : visible_entries(folder)) {
    try {
      if (fs::is_directory(path)) {
        load_versions(path, device);
      } else if (path.extension() == ".avm") {
        load(path.stem(), 1, path, device);
      }
    } catch (const std::exception& error) {
      log(LogLevel::kWarning, "skipping {}: {}", quote(path.string()), error.what());
    }
  }
  if (models_.empty()) {
    log(LogLevel::kWarning, "{} holds neither NAME.avm nor NAME/VERSION/model.avm; 'avocet convert' makes them",
        quote(folder.string()));
  }
}

void Repository::load_versions(const fs::path& folder, const std::shared_ptr<const Device>& device) {
  for (const fs::path& path : visible_entries(folder)) {
    if (!fs::is_directory(path)) continue;
    if (const auto version = parse_version(path.filename().string())) {
      load(folder.filename(), *version, path / "model.avm", device);
    } else {
      log(LogLevel::kWarning, "skipping {}: a version must be a whole number", quote(path.string()));
    }
  }
}

void Repository::load(const std::string& name, uint64_t version, const fs::path& file,
                      const std::shared_ptr<const Device>& device) {
  check_name(name);
  const auto [place, is_new] = models_[name].try_emplace(version);
  require(is_new, "another file is already version {} of {}", version, quote(name));
  Entry& entry = place->second;
  try {
    const Clock::time_point start = Clock::now();
    entry.model = std::make_shared<const ServedModel>(name, std::to_string(version), file, device);
    log(LogLevel::kInfo, "model {} version {} loaded in {} ms", quote(name), version,
        (Clock::now() - start) / std::chrono::milliseconds(1));
    const std::string note = entry.model->status().note;
    if (device->accelerator && !note.empty()) log(LogLevel::kWarning, "model {}: {}", quote(name), note);
  } catch (const std::exception& error) {
    entry.error = explain(error);
    log(LogLevel::kError, "model {} version {} is not ready: {}: {}", quote(name), version, file.string(), entry.error);
  }
}

const Repository::Versions& Repository::versions_of(std::string_view name) const {
  const auto found = models_.find(name);
  if (found == models_.end()) {
    throw NotFound(fmt::format("there is no model {}", quote(name)), "'avocet model list' shows those that there are");
  }
  return found->second;
}

std::shared_ptr<const ServedModel> Repository::find(std::string_view name, std::string_view version) const {
  const Versions& all = versions_of(name);
  auto chosen = std::prev(all.end());
  if (version.empty()) {
    for (auto each = all.begin(); each != all.end(); ++each) {
      if (each->second.model) chosen = each;
    }
  } else {
    const auto number = parse_version(version);
    chosen = number ? all.find(*number) : all.end();
    if (chosen == all.end()) throw NotFound(fmt::format("model {} has no version {}", quote(name), quote(version)));
  }
  const Entry& entry = chosen->second;
  if (!entry.model) {
    throw Unavailable(fmt::format("model {} version {} is not ready: {}", quote(name), chosen->first, entry.error));
  }
  return entry.model;
}

std::vector<std::string> Repository::versions(std::string_view name) const {
  std::vector<std::string> loaded;
  for (const auto& [version, entry] : versions_of(name)) {
    if (entry.model) loaded.push_back(entry.model->version());
  }
  return loaded;
}

std::vector<ModelStatus> Repository::list() const {
  std::vector<ModelStatus> statuses;
  for (const auto& [name, all] : models_) {
    for (const auto& [version, entry] : all) {
      statuses.push_back(entry.model
                             ? entry.model->status()
                             : ModelStatus{.name = name, .version = std::to_string(version), .error = entry.error});
    }
  }
  return statuses;
}

}  // namespace avocet::daemon
