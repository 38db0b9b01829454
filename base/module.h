// Code whose libraries may be absent, or are costly to load, lives in modules that are opened when first needed.
#pragma once

#include <filesystem>

namespace avocet {

// Throws with the loader's reason if the module, a library that it needs or the symbol is missing. A module is never
// unloaded, since its objects and exceptions point into it.
void* load_symbol(const std::filesystem::path& module, const char* name);

template <typename Function>
Function* load_function(const std::filesystem::path& module, const char* name) {
  return reinterpret_cast<Function*>(load_symbol(module, name));
}

}  // namespace avocet
