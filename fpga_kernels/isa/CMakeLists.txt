find_package(Python3 REQUIRED COMPONENTS Interpreter)

set(formats ${PROJECT_BINARY_DIR}/generated/fpga_kernels/isa/formats.h)
add_custom_command(
  OUTPUT ${formats}
  COMMAND Python3::Interpreter generate_formats.py avocet_isa.sv ${formats}
  DEPENDS generate_formats.py avocet_isa.sv
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMENT "Generating the instruction formats")

add_library(avocet_isa STATIC isa.cc ${formats})
target_include_directories(avocet_isa SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(avocet_isa PUBLIC avocet_base)
