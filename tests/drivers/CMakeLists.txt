foreach(folder reference cpu xrt fpga)
  avocet_add_folder(${folder})
endforeach()
