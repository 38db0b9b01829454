set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
avocet_library(client SOURCES client.cc PUBLIC avocet_proto PRIVATE avocet_grpc)

# A call costs far more on the wire than here, and gRPC's templates are slow to optimise.
target_compile_options(avocet_client PRIVATE -O0)
