#pragma once

#include <filesystem>

namespace avocet::importers {

// A zip file's content in a temporary folder, which lasts as long as this object.
class Archive {
 public:
  // Throws if the file is damaged or too large, or if a name in it leads outside.
  explicit Archive(const std::filesystem::path& file);
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive();

  // Below any folders that hold nothing but another folder.
  std::filesystem::path folder() const;

 private:
  std::filesystem::path root_;
};

}  // namespace avocet::importers
