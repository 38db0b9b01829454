// Finds a model's files, and says what a file is when it is not what it should be.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/bytes.h"

namespace avocet::importers {

struct SourceFiles {
  std::string_view format;
  std::filesystem::path model;
  std::filesystem::path weights;  // set if the user named the weights instead of the model
};

// `source` is a model file, its weights file or their folder.
SourceFiles find_source(const std::filesystem::path& source);

// A file's content. Throws if it is empty, or is what a failed download leaves: a Git LFS pointer or a web page.
Bytes read_source(const std::filesystem::path& path);

// The file with the model's stem and this extension, if there is one.
std::optional<std::filesystem::path> namesake(const std::filesystem::path& model, std::string_view extension);

// The files in the folder of `file` that have this extension, sorted.
std::vector<std::filesystem::path> neighbours(const std::filesystem::path& file, std::string_view extension);

// A file that a model names. Throws if the name, or a link on the way, leads out of `folder`.
std::filesystem::path file_within(const std::filesystem::path& folder, const std::filesystem::path& model,
                                  const std::string& name);

[[noreturn]] void refuse_damaged(std::string_view expected);

}  // namespace avocet::importers
