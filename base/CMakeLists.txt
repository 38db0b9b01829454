find_package(Boost 1.81 REQUIRED CONFIG)
find_package(fmt REQUIRED)

avocet_library(base
  SOURCES arena.cc boxes.cc bytes.cc enum_names.cc error.cc files.cc half.cc integer.cc module.cc pages.cc
          thread_pool.cc
  PUBLIC Boost::headers fmt::fmt Threads::Threads)
target_compile_definitions(avocet_base PUBLIC AVOCET_VERSION="${PROJECT_VERSION}")
