#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "base/bytes.h"

namespace avocet {

// A private copy of a regular file, which later changes to the file cannot touch.
Bytes read_file(const std::filesystem::path& path);

// A read-only mapping of a regular file.
Bytes map_file(const std::filesystem::path& path);

// Writes the parts one after another. The file appears whole or not at all, whatever fails.
void write_file(const std::filesystem::path& path, std::span<const std::string_view> parts);
void write_file(const std::filesystem::path& path, std::string_view content);

// Where the modules that are loaded on demand live: ../lib/avocet from the running program.
std::filesystem::path module_folder();

}  // namespace avocet
