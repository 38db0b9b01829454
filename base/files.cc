#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/pages.h"

namespace avocet {
namespace {

class File {
 public:
  // Errors say that `action` on `shown` failed. O_NONBLOCK keeps a named pipe from hanging the open.
  File(const std::filesystem::path& path, int flags, std::string_view action, std::filesystem::path shown)
      : action_(action), shown_(std::move(shown)), descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    check(descriptor_ >= 0);
  }
  explicit File(const std::filesystem::path& path) : File(path, O_RDONLY | O_NONBLOCK, "read", path) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { ::close(descriptor_); }

  int descriptor() const { return descriptor_; }

  void check(bool succeeded) const {
    if (!succeeded) refuse(std::generic_category().message(errno));
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    fail("cannot {} {}: {}", action_, shown_.string(), reason);
  }

  size_t regular_size() const {
    struct stat status{};
    check(::fstat(descriptor_, &status) == 0);
    if (!S_ISREG(status.st_mode)) refuse(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
    return status.st_size;
  }

  void write(std::span<const std::string_view> parts) const {
    for (std::string_view part : parts) {
      while (!part.empty()) {
        const ssize_t written = TEMP_FAILURE_RETRY(::write(descriptor_, part.data(), part.size()));
        check(written >= 0);
        part.remove_prefix(written);
      }
    }
  }

 private:
  std::string_view action_;
  std::filesystem::path shown_;
  int descriptor_;
};

// What map_file() has mapped: sizes by address. It is never destroyed, since a mapping may outlive other statics.
struct Mappings {
  std::mutex mutex;
  std::map<std::byte*, size_t> sizes;
};

Mappings& mappings() {
  static auto* const all = new Mappings;
  return *all;
}

}  // namespace

Bytes read_file(const std::filesystem::path& path) {
  const File file(path);
  Bytes bytes = Bytes::allocate(file.regular_size());
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(file.descriptor(), bytes.data() + done, bytes.size() - done));
    file.check(got >= 0);
    if (got == 0) file.refuse("it shrank while it was being read");
    done += got;
  }
  return bytes;
}

Bytes map_file(const std::filesystem::path& path) {
  const File file(path);
  const size_t size = file.regular_size();
  if (size == 0) return {};
  void* memory = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  file.check(memory != MAP_FAILED);
  const std::shared_ptr<std::byte> owner(static_cast<std::byte*>(memory), [size](std::byte* held) {
    const std::lock_guard lock(mappings().mutex);
    mappings().sizes.erase(held);
    ::munmap(held, size);
  });
  const std::lock_guard lock(mappings().mutex);
  mappings().sizes[owner.get()] = size;
  return {owner, owner.get(), size};
}

void release_pages(const Bytes& bytes) {
  const std::lock_guard lock(mappings().mutex);
  const auto after = mappings().sizes.upper_bound(bytes.data());
  if (after == mappings().sizes.begin()) return;
  const auto& [start, size] = *std::prev(after);
  const size_t offset = reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(start);
  if (offset + bytes.size() > size) return;
  const size_t lead = offset % ::sysconf(_SC_PAGESIZE);
  ::madvise(bytes.data() - lead, lead + bytes.size(), MADV_DONTNEED);
}

void write_file(const std::filesystem::path& path, std::span<const std::string_view> parts) {
  std::error_code ignored;
  // Renaming over /dev/null or a pipe would replace it.
  if (std::filesystem::is_other(path, ignored)) return File(path, O_WRONLY, "write", path).write(parts);

  const std::filesystem::path linked = std::filesystem::canonical(path, ignored);
  const std::filesystem::path& target = linked.empty() ? path : linked;
  const auto draft = target.parent_path() / fmt::format(".avocet-{:08x}.tmp", std::random_device()());
  const File file(draft, O_WRONLY | O_CREAT | O_EXCL, "write", path);
  try {
    file.write(parts);
    file.check(::fsync(file.descriptor()) == 0);
    file.check(::rename(draft.c_str(), target.c_str()) == 0);
  } catch (...) {
    ::unlink(draft.c_str());
    throw;
  }
}

void write_file(const std::filesystem::path& path, std::string_view content) { write_file(path, {&content, 1}); }

std::filesystem::path module_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "avocet";
}

}  // namespace avocet
