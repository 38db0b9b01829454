file(GLOB sources CONFIGURE_DEPENDS *.cc)
avocet_library(lowering SOURCES ${sources} PUBLIC avocet_graph)
