#pragma once

#include "base/bytes.h"

namespace avocet {

// If the bytes lie in a file that map_file() mapped, this process stops holding them in memory. They stay readable: the
// system's cache of the file gives them back. Any other memory is left alone.
void release_pages(const Bytes& bytes);

}  // namespace avocet
