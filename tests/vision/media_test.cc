// What goes through the media module.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/files.h"
#include "tests/vision/pictures.h"
#include "vision/resample.h"
#include "vision/result.h"
#include "vision/video_source.h"

namespace avocet::vision {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Listens on a free loopback port and never answers.
class SilentServer {
 public:
  SilentServer() : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
    auto* address = reinterpret_cast<sockaddr*>(&address_);
    socklen_t size = sizeof address_;
    require(
        ::bind(socket_, address, size) == 0 && ::listen(socket_, 4) == 0 && ::getsockname(socket_, address, &size) == 0,
        "cannot listen on loopback");
  }
  SilentServer(const SilentServer&) = delete;
  SilentServer& operator=(const SilentServer&) = delete;
  ~SilentServer() { ::close(socket_); }

  int port() const { return ntohs(address_.sin_port); }

 private:
  int socket_;
  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
};

TEST(Media, LosslessFormatsKeepEveryPixelAndAreRefusedWhenCut) {
  const Image image = noise({37, 21});
  for (const char* extension : {".png", ".BMP", ".tiff", ".ppm", ".webp"}) {
    const Bytes file = encode_image(image, extension);
    EXPECT_EQ(decode_image(file).pixels().text(), image.pixels().text()) << extension;
    EXPECT_THROW(decode_image(file.slice(0, file.size() / 2)), InvalidInput) << extension;
  }
  EXPECT_THAT(error_of([&] { encode_image(image, ".doc"); }), HasSubstr("no image format"));
}

TEST(Media, AHugeDeclaredSizeIsRefusedBeforeDecoding) {
  const std::string_view header = "P6\n20000 20000\n255\nabc";
  EXPECT_THAT(error_of([&] { decode_image(Bytes::borrow(header.data(), header.size())); }), HasSubstr("scale it down"));
}

TEST(Media, BoxesAreDrawnOnACopyWhereTheyLieInTheSource) {
  const Image image = painted({100, 100}, [](int, int, int) { return 0; });
  const ImageResult result{.size = {200, 200}, .detections = {{.label = "ant", .box = {40, 100, 160, 180}}}};
  const Image drawn = draw(image, result);
  EXPECT_THAT(pixel(drawn, 50, 90), Not(ElementsAre(0, 0, 0)));
  EXPECT_THAT(pixel(drawn, 50, 70), ElementsAre(0, 0, 0));
  EXPECT_THAT(pixel(image, 50, 90), ElementsAre(0, 0, 0));
}

TEST(VideoSource, ReadsEveryFrameOfAFile) {
  const test::ScratchFolder folder;
  std::string video = "YUV4MPEG2 W16 H8 F10:1 C420jpeg\n";
  for (const char luma : {'\x10', '\xEB'}) video += "FRAME\n" + std::string(128, luma) + std::string(64, '\x80');
  write_file(folder / "clip.y4m", video);
  VideoSource source(folder / "clip.y4m");
  EXPECT_EQ(source.frames_per_second(), 10);
  const Image black = resized(source.read().value(), {16, 8});
  const Image frame = source.read().value();
  const Image white = resized(frame, frame.size());
  EXPECT_NE(frame.yuv(), nullptr);
  EXPECT_EQ(white.size(), (Size{16, 8}));
  EXPECT_LT(pixel(black, 3, 3)[1], 4);
  EXPECT_GT(pixel(white, 3, 3)[1], 251);
  EXPECT_FALSE(source.read());
}

TEST(VideoSource, SaysWhatIsWrongWithASource) {
  const test::ScratchFolder folder;
  write_file(folder / "cut.mp4", "not much of a film");
  const auto refusal = [](const std::string& source) { return error_of([&] { VideoSource{source}; }); };
  EXPECT_THAT(refusal("/dev/video987"), HasSubstr("no such camera"));
  EXPECT_THAT(refusal("987"), HasSubstr("no such camera"));
  EXPECT_THAT(refusal(folder / "none.mp4"), HasSubstr("No such file"));
  EXPECT_THAT(refusal(folder / "cut.mp4"), HasSubstr("not a video"));
  EXPECT_THAT(refusal("file://" + (folder / "cut.mp4").string()), HasSubstr("not supported"));
}

TEST(VideoSource, ASilentCameraTimesOutWithoutShowingItsPassword) {
  const SilentServer server;
  const Clock::time_point start = Clock::now();
  testing::internal::CaptureStderr();
  std::string shown = error_of([&] {
    VideoSource(fmt::format("rtsp://admin:hunter2@127.0.0.1:{}/live", server.port()),
                {.open_timeout = std::chrono::milliseconds(300)});
  });
  shown += testing::internal::GetCapturedStderr();
  EXPECT_LT(Clock::now() - start, std::chrono::seconds(8));
  EXPECT_THAT(shown, HasSubstr("rtsp://127.0.0.1:"));
  EXPECT_THAT(shown, Not(HasSubstr("hunter2")));
}

TEST(Redact, HidesPasswordsWhereverCamerasPutThem) {
  EXPECT_EQ(redact("rtsp://admin:p@ss/w:rd@cam:554/live"), "rtsp://cam:554/live");
  EXPECT_EQ(redact("rtsp://admin:a?b@cam/live"), "rtsp://***");
  EXPECT_EQ(redact("http://cam/video?user=a&pwd=b"), "http://cam/video?***");
  EXPECT_EQ(redact("http://cam/video?pwd=a@b"), "http://***");
  EXPECT_EQ(redact("rtsp://cam/user=admin_password=b.sdp"), "rtsp://cam/user=***");
  EXPECT_EQ(redact("rtsp:/admin:b@cam/live"), "cam/live");
  EXPECT_EQ(redact("clips/door@night=2.mp4"), "clips/door@night=2.mp4");
}

}  // namespace
}  // namespace avocet::vision
