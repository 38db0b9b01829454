#include <gmock/gmock.h>

#include <cstdio>
#include <cstdlib>

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const int status = RUN_ALL_TESTS();
  if (std::getenv("CI") != nullptr && testing::UnitTest::GetInstance()->skipped_test_count() > 0) {
    std::puts("A skipped test is a failure under CI.");
    return 1;
  }
  return status;
}
