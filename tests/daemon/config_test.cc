#include "daemon/config.h"

#include "base/files.h"
#include "tests/support/support.h"

namespace avocet::daemon {
namespace {

using test::error_of;
using testing::HasSubstr;

class ConfigFile : public testing::Test {
 protected:
  Config read(std::string_view text) const {
    write_file(folder_ / "avocetd.toml", text);
    return read_config(folder_ / "avocetd.toml");
  }

  std::string refusal(std::string_view text) const {
    return error_of([&] { read(text); });
  }

  test::ScratchFolder folder_;
};

TEST_F(ConfigFile, TakesRelativePathsFromItsOwnFolder) {
  const Config config = read(R"(
    models = "models"
    media = "/srv/video"
    grpc = "[::1]:9000"
    limits.queued_mib = 2
    [[camera]]
    name = "clip"
    source = "clip.mp4"
    model = "yolo"
    threshold = 0.25
    loop = false
    [[camera]]
    name = "door"
    source = "rtsp://127.0.0.1/door"
    model = "yolo"
  )");
  EXPECT_EQ(config.models, folder_ / "models");
  EXPECT_EQ(config.media, "/srv/video");
  EXPECT_EQ(to_string(config.grpc), "[::1]:9000");
  EXPECT_EQ(config.limits.scheduler.queued_bytes, 2 << 20);
  ASSERT_EQ(config.cameras.size(), 2);
  EXPECT_EQ(config.cameras[0].source, folder_ / "clip.mp4");
  EXPECT_EQ(config.cameras[0].threshold, 0.25F);
  EXPECT_FALSE(config.cameras[0].loop);
  EXPECT_EQ(config.cameras[1].source, "rtsp://127.0.0.1/door");
}

TEST_F(ConfigFile, ReadsWhatWindowsEditorsSave) {
  EXPECT_EQ(read("\xEF\xBB\xBF# Avocet\r\ndevice = 'cpu'\r\n").device, "cpu");
}

TEST_F(ConfigFile, RefusesEachMistakeByItsLine) {
  EXPECT_THAT(refusal("\nmodles = 'm'"), HasSubstr("line 2: unknown key \"modles\""));
  EXPECT_THAT(refusal("[limits]\nworker = 1"), HasSubstr("line 2: unknown key \"worker\""));
  EXPECT_THAT(refusal("[[camera]]\nname = 'a'\nurl = 'b'\nmodel = 'c'"), HasSubstr("line 3: unknown key \"url\""));
  EXPECT_THAT(refusal("\n[[camera]]\nname = 'a'"), HasSubstr("line 2: this table needs source and model"));
  EXPECT_THAT(refusal("[camera]\nname = 'a'"), HasSubstr("line 1: camera must be written [[camera]]"));
  EXPECT_THAT(refusal("threads = '2'"), HasSubstr("line 1: threads must be a whole number"));
  EXPECT_THAT(refusal("threads = -1"), HasSubstr("line 1: threads must be from 0 to 256"));
  EXPECT_THAT(refusal("[[camera]]\nthreshold = nan"), HasSubstr("line 2: threshold must be from 0 to 1"));
  EXPECT_THAT(refusal("\n\ngrpc = '8001'"), HasSubstr("line 3: cannot listen"));
  EXPECT_THAT(refusal("\ndevice = cpu"), HasSubstr("line 2: "));
}

TEST(Address, KnowsLoopback) {
  for (const char* text : {"127.0.0.1:1", "127.9.9.9:0", "localhost:8001", "[::1]:65535"}) {
    EXPECT_TRUE(parse_address(text).loopback) << text;
  }
  for (const char* text : {"0.0.0.0:1", "[::]:1", "192.0.2.1:1"}) EXPECT_FALSE(parse_address(text).loopback) << text;
}

TEST(Address, RefusesWhatIsNotANumericHostAndPort) {
  for (const char* text : {"", "8001", ":8001", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:-1", "127.0.0.1:80x",
                           "127.example:1", "::1:8001"}) {
    EXPECT_THROW(parse_address(text), Error) << text;
  }
}

TEST(Config, ListeningBeyondLoopbackMustBeAskedForByName) {
  Config config{.models = "models", .grpc = parse_address("0.0.0.0:8001")};
  EXPECT_THAT(error_of([&] { check_config(config); }), HasSubstr("--insecure-open-network"));
  config.insecure_open_network = true;
  EXPECT_NO_THROW(check_config(config));
}

}  // namespace
}  // namespace avocet::daemon
