// NumPy's .npz files, as numpy.savez and numpy.savez_compressed write them.
#pragma once

#include <filesystem>

#include "vision/result.h"

namespace avocet::cli {

using vision::NamedTensor;

// Arrays in Fortran order or with big-endian elements are rearranged.
std::vector<NamedTensor> read_npz(const std::filesystem::path& path);

// The same tensors always give the same bytes, and the file appears whole or not at all.
void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> tensors);

}  // namespace avocet::cli
