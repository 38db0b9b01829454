# AVOCET_CACHE: where the scripts in deploy/ leave what they unpack from Debian's archive.
set(AVOCET_CACHE "$ENV{AVOCET_CACHE}")
if(NOT AVOCET_CACHE)
  set(AVOCET_CACHE "$ENV{HOME}/.cache/avocet")
endif()
