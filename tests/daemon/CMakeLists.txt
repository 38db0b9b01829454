avocet_test(daemon SOURCES config_test.cc scheduler_test.cc service_test.cc LIBRARIES avocet_daemon)
