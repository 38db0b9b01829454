pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
avocet_test(graph SOURCES graph_test.cc model_test.cc LIBRARIES PkgConfig::xxhash)
