#include "converter/importers/archive.h"

#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "converter/importers/source_files.h"

namespace avocet::importers {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxEntries = 65'536;
constexpr uint64_t kMaxBytes = uint64_t{4} << 30;

void extract(zip_t* zip, const zip_stat_t& entry, const fs::path& path) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> source(zip_fopen_index(zip, entry.index, 0), zip_fclose);
  require(source != nullptr, "cannot unpack {}: {}", quote(entry.name), zip_strerror(zip));
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  std::ofstream target(path, std::ios::binary);
  std::vector<char> buffer(1 << 16);
  uint64_t total = 0;
  while (const int64_t size = zip_fread(source.get(), buffer.data(), buffer.size())) {
    total += size;
    if (size < 0 || total > entry.size) refuse_damaged("a zip archive");
    target.write(buffer.data(), size);
  }
  require(target.flush().good(), "cannot unpack {} into {}", quote(entry.name), path.parent_path().string());
}

void extract_all(const fs::path& file, const fs::path& root) {
  const std::unique_ptr<zip_t, decltype(&zip_discard)> zip(zip_open(file.c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (zip == nullptr) {
    read_source(file);  // which knows a failed download
    refuse_damaged("a zip archive");
  }
  const int64_t count = zip_get_num_entries(zip.get(), 0);
  require(count <= kMaxEntries, "it holds more than {} files", kMaxEntries);
  std::vector<zip_stat_t> entries(count);
  uint64_t total = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (zip_stat_index(zip.get(), i, 0, &entries[i]) != 0) refuse_damaged("a zip archive");
    total += std::min(entries[i].size, kMaxBytes + 1);
  }
  require(total <= kMaxBytes, "it unpacks to more than {} GiB", kMaxBytes >> 30);
  for (const zip_stat_t& entry : entries) {
    // Some tools on Windows write its separator, and macOS adds a folder of its own.
    std::string name = entry.name;
    std::ranges::replace(name, '\\', '/');
    if (!name.ends_with('/') && !name.starts_with("__MACOSX/"))
      extract(zip.get(), entry, file_within(root, root / ".", name));
  }
}

}  // namespace

Archive::Archive(const fs::path& file) {
  std::error_code error;
  std::string pattern = fs::temp_directory_path(error) / "avocet-XXXXXX";
  if (error || ::mkdtemp(pattern.data()) == nullptr) {
    throw Error("cannot make a temporary folder to unpack it into", "set TMPDIR, or unpack it yourself");
  }
  root_ = pattern;
  try {
    extract_all(file, root_);
  } catch (...) {
    fs::remove_all(root_, error);
    throw;
  }
}

Archive::~Archive() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

fs::path Archive::folder() const {
  for (fs::path folder = root_;;) {
    std::vector<fs::path> entries;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (!entry.path().filename().string().starts_with('.')) entries.push_back(entry.path());
    }
    if (entries.size() != 1 || !fs::is_directory(entries[0])) return folder;
    folder = entries[0];
  }
}

}  // namespace avocet::importers
