#include "base/module.h"

#include <dlfcn.h>

#include "base/error.h"

namespace avocet {

void* load_symbol(const std::filesystem::path& module, const char* name) {
  void* handle = dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = handle == nullptr ? nullptr : dlsym(handle, name);
  if (symbol == nullptr) fail("cannot load {}: {}", module.filename().string(), dlerror());
  return symbol;
}

}  // namespace avocet
