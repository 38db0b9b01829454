avocet_test(importers
  SOURCES bad_sources_test.cc darknet_test.cc onnx_test.cc
  LIBRARIES avocet_import avocet_import_schemas avocet_reference avocet_runtime)
