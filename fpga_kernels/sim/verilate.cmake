# Runs Verilator at build time (cmake -P). The names of its outputs depend on the RTL, so they are gathered into a
# fixed set of sources: fast_0.cc to fast_N.cc for what runs every cycle, and slow.cc for what runs once.
#
# Takes COMMAND (Verilator with its arguments), OUTPUT (a folder) and LAST_PART (N).
set(generated ${OUTPUT}/generated)
file(REMOVE_RECURSE ${generated})
file(MAKE_DIRECTORY ${generated})
execute_process(COMMAND ${COMMAND} --Mdir ${generated} COMMAND_ERROR_IS_FATAL ANY)

file(GLOB sources RELATIVE ${OUTPUT} ${generated}/*.cpp)
set(part 0)
foreach(source IN LISTS sources)
  if(source MATCHES "__Slow|__Syms|__ConstPool")
    string(APPEND slow "#include \"${source}\"\n")
  else()
    string(APPEND fast_${part} "#include \"${source}\"\n")
    math(EXPR part "(${part} + 1) % (${LAST_PART} + 1)")
  endif()
endforeach()

file(WRITE ${OUTPUT}/slow.cc "${slow}")
foreach(part RANGE ${LAST_PART})
  file(WRITE ${OUTPUT}/fast_${part}.cc "${fast_${part}}")
endforeach()
