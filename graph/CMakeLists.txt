find_package(nlohmann_json REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

avocet_library(graph
  SOURCES builder.cc geometry.cc graph.cc model.cc primitives.cc shape_rules.cc tensor.cc verifier.cc
  PUBLIC avocet_base
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::xxhash)

set(common_headers <algorithm> <chrono> <filesystem> <functional> <map> <memory> <mutex> <numeric> <set> <fmt/format.h>
                   <base/error.h> <graph/builder.h> CACHE INTERNAL "")
avocet_precompile(headers HEADERS ${common_headers} LIBRARIES avocet_base)
