function(avocet_add_folder folder)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endfunction()

# The include path and warnings of our own code. g++ 12 raises the last three falsely inside libstdc++.
function(avocet_own_code target)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers
                                           -Wno-psabi -Wno-restrict -Wno-maybe-uninitialized -Wno-array-bounds)
endfunction()

# avocet_precompile(NAME HEADERS ... LIBRARIES ... [OPTIONS ...]) parses headers once, for the targets that follow it.
# That is a third of the time of most sources. GCC can crash if their flags differ, so a folder with flags of its own
# sets CMAKE_DISABLE_PRECOMPILE_HEADERS, and a source SKIP_PRECOMPILE_HEADERS.
function(avocet_precompile name)
  cmake_parse_arguments(arg "" "" "HEADERS;LIBRARIES;OPTIONS" ${ARGN})
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(avocet_${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  avocet_own_code(avocet_${name})
  target_compile_options(avocet_${name} PRIVATE ${arg_OPTIONS})
  target_link_libraries(avocet_${name} PRIVATE ${arg_LIBRARIES})
  target_precompile_headers(avocet_${name} PRIVATE ${arg_HEADERS})
endfunction()

function(avocet_use_precompiled target name)
  if(TARGET avocet_${name} AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM avocet_${name})
    target_compile_options(${target} PRIVATE -fpch-preprocess -fpch-deps)
  endif()
endfunction()

# avocet_library(NAME SOURCES ... [PUBLIC libraries...] [PRIVATE libraries...]) makes the target avocet_NAME.
function(avocet_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(avocet_${name} STATIC ${arg_SOURCES})
  avocet_own_code(avocet_${name})
  avocet_use_precompiled(avocet_${name} headers)
  target_link_libraries(avocet_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# avocet_module(NAME SOURCES ... LIBRARIES ...) makes lib/avocet/libavocet_NAME.so, for base/module.h to load. It exports
# only what is marked visible.
function(avocet_module name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_library(avocet_${name} MODULE ${arg_SOURCES})
  avocet_own_code(avocet_${name})
  set_target_properties(avocet_${name} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_link_libraries(avocet_${name} PRIVATE ${arg_LIBRARIES} -Wl,--exclude-libs,ALL)
endfunction()

# avocet_test(NAME SOURCES ... LIBRARIES ...) makes the GoogleTest program NAME_test, which CTest runs as NAME.
function(avocet_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  avocet_own_code(${name}_test)
  # Test bodies are long and run once, so optimising them costs more than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  avocet_use_precompiled(${name}_test test_headers)
  target_link_libraries(${name}_test PRIVATE avocet_test_support ${arg_LIBRARIES})
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT AVOCET_SHARED=${PROJECT_SOURCE_DIR}/../shared TIMEOUT 1200)
endfunction()
