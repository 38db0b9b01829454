avocet_test(clients SOURCES npz_test.cc LIBRARIES avocet_cli)
