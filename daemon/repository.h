#pragma once

#include "daemon/served_model.h"

namespace avocet::daemon {

// Throws InvalidInput unless this can name a model or a camera: 1 to 128 bytes that print as themselves, with no slash.
void check_name(std::string_view name);

// The models in a folder: NAME.avm, which is version 1, and NAME/VERSION/model.avm. Names from clients are only ever
// looked up, and never become paths.
class Repository {
 public:
  // Throws only if the folder cannot be read. A file that does not load is logged, and listed as not ready.
  Repository(const std::filesystem::path& folder, const std::shared_ptr<const Device>& device);

  // With an empty version, the newest that has loaded. Throws NotFound, or Unavailable if it did not load.
  std::shared_ptr<const ServedModel> find(std::string_view name, std::string_view version = {}) const;

  // Those that have loaded, oldest first.
  std::vector<std::string> versions(std::string_view name) const;

  // By name, then by version.
  std::vector<ModelStatus> list() const;

 private:
  struct Entry {
    std::shared_ptr<const ServedModel> model;  // null if it did not load
    std::string error;
  };
  using Versions = std::map<uint64_t, Entry>;

  void load(const std::string& name, uint64_t version, const std::filesystem::path& file,
            const std::shared_ptr<const Device>& device);
  void load_versions(const std::filesystem::path& folder, const std::shared_ptr<const Device>& device);
  const Versions& versions_of(std::string_view name) const;

  std::map<std::string, Versions, std::less<>> models_;
};

}  // namespace avocet::daemon
