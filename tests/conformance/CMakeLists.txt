pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)
avocet_test(conformance
  SOURCES conformance_test.cc onnx_suite_test.cc pack.cc replay.cc
  LIBRARIES avocet_import avocet_import_schemas avocet_passes avocet_runtime PkgConfig::ZIP)
set_tests_properties(conformance PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
