avocet_library(driver SOURCES driver.cc PUBLIC avocet_graph)

add_subdirectory(reference)
avocet_add_folder(cpu)
avocet_add_folder(fpga/xrt)
avocet_add_folder(fpga)
