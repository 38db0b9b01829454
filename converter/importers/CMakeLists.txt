find_package(Protobuf REQUIRED)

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
target_include_directories(avocet_import_schemas SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(avocet_import_schemas PUBLIC protobuf::libprotobuf)

avocet_library(import
  SOURCES ../import.cc attributes.cc source_files.cc source_graph.cc weights.cc
          darknet/config.cc darknet/darknet.cc darknet/layers.cc
          onnx/arithmetic.cc onnx/layers.cc onnx/movement.cc onnx/onnx.cc
          paddle/arithmetic.cc paddle/detection.cc paddle/layers.cc paddle/movement.cc paddle/paddle.cc
  PUBLIC avocet_graph
  PRIVATE avocet_import_schemas avocet_lowering avocet_reference)
