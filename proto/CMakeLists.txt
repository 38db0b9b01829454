set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET GLOBAL grpc++)
pkg_check_modules(PROTOBUF REQUIRED IMPORTED_TARGET GLOBAL protobuf)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(name avocet inference)
  set(stem ${generated}/proto/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.h ${stem}.pb.cc ${stem}.grpc.pb.h ${stem}.grpc.pb.cc
    COMMAND ${PROTOC} --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${generated} --grpc_out=${generated}
            --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
    DEPENDS ${name}.proto)
  list(APPEND messages ${stem}.pb.cc)
  list(APPEND stubs ${stem}.grpc.pb.cc)
endforeach()

avocet_library(proto SOURCES wire.cc ${messages} PUBLIC avocet_vision PkgConfig::PROTOBUF)
target_include_directories(avocet_proto SYSTEM PUBLIC ${generated})
set_source_files_properties(${messages} PROPERTIES COMPILE_OPTIONS -w)

# The stubs are slow to compile and not on the server's path for a call, so they are one unoptimised unit.
add_library(avocet_grpc STATIC ${stubs})
target_link_libraries(avocet_grpc PUBLIC avocet_proto PkgConfig::GRPC)
target_compile_options(avocet_grpc PRIVATE -O0 -w)
set_target_properties(avocet_grpc PROPERTIES UNITY_BUILD ON)
