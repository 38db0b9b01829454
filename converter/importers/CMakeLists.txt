find_package(Protobuf REQUIRED)
find_package(yaml-cpp REQUIRED)
find_program(FLATC flatc REQUIRED)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)

# The schemas' generated code is not ours to warn about.
add_library(avocet_import_schemas STATIC)
foreach(schema IN ITEMS onnx/model paddle/program)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${schema}.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/${schema}.pb.h)
  add_custom_command(OUTPUT ${generated}
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${PROJECT_BINARY_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.proto
    DEPENDS ${schema}.proto)
  target_sources(avocet_import_schemas PRIVATE ${generated})
endforeach()
foreach(schema IN ITEMS paddle/lite)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${schema}_generated.h)
  cmake_path(GET generated PARENT_PATH folder)
  add_custom_command(OUTPUT ${generated}
    COMMAND ${FLATC} --cpp -o ${folder} ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.fbs
    DEPENDS ${schema}.fbs)
  target_sources(avocet_import_schemas PRIVATE ${generated})
endforeach()
target_include_directories(avocet_import_schemas SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(avocet_import_schemas PUBLIC protobuf::libprotobuf)

file(GLOB onnx_sources CONFIGURE_DEPENDS onnx/*.cc)
file(GLOB paddle_sources CONFIGURE_DEPENDS paddle/*.cc)
avocet_library(import
  SOURCES ../import.cc archive.cc attributes.cc source_files.cc source_graph.cc weights.cc
          darknet/config.cc darknet/darknet.cc darknet/layers.cc
          ${onnx_sources} ${paddle_sources}
  PUBLIC avocet_graph
  PRIVATE avocet_import_schemas avocet_lowering avocet_reference avocet_vision PkgConfig::ZIP yaml-cpp)
