find_package(JPEG REQUIRED)
pkg_check_modules(HWY REQUIRED IMPORTED_TARGET libhwy)

set(sources decoder_test.cc image_test.cc preprocessor_test.cc recipes_test.cc)
if(TARGET avocet_media)
  list(APPEND sources media_test.cc)
endif()
avocet_test(vision SOURCES ${sources} LIBRARIES avocet_vision JPEG::JPEG PkgConfig::HWY)
