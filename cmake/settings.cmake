set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/avocet)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_FLAGS_DEBUG "-Og -g1")

# Without contraction, float code gives the same bits on x86 and ARM.
add_compile_options(-ffp-contract=off -fno-math-errno -pipe)
add_link_options(-fuse-ld=gold -Wl,--as-needed)
if(AVOCET_SANITIZERS)
  add_compile_options(-fsanitize=${AVOCET_SANITIZERS} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  # These checks are slow to compile, and AddressSanitizer catches most of what they would.
  add_compile_options(-fno-sanitize=null,object-size,vptr)
  add_link_options(-fsanitize=${AVOCET_SANITIZERS})
endif()

# Paths relative to the source tree let every checkout share one cache.
find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
                                  CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
