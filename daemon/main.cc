#include <CLI/CLI.hpp>
#include <csignal>

#include "daemon/grpc_server.h"
#include "daemon/lifecycle.h"

namespace avocet::daemon {
namespace {

constexpr int kUsageStatus = 2;

struct Flags {
  std::string config;
  std::string models;
  std::string media;
  std::string grpc;
  std::string device;
  std::string log_level;
  int threads = -1;
  bool insecure_open_network = false;
  std::vector<std::string> cameras;  // three words for each
};

void declare(CLI::App& app, Flags& flags) {
  app.set_version_flag("--version", "avocetd " AVOCET_VERSION);
  app.add_option("--config", flags.config, "Settings and cameras; flags override it")->type_name("FILE.toml");
  app.add_option("--models", flags.models, "Serve NAME.avm and NAME/VERSION/model.avm from here")->type_name("DIR");
  app.add_option("--media", flags.media, "The only folder whose videos a client may add as cameras")->type_name("DIR");
  app.add_option("--grpc", flags.grpc, "Where to listen (127.0.0.1:8001); port 0 picks a free one and logs it")
      ->type_name("HOST:PORT");
  app.add_option("--device", flags.device, "auto (the default), cpu, reference, fpga or sim:PROFILE")->type_name("D");
  app.add_option("--threads", flags.threads, "Threads for the CPU driver; 0, the default, is one for each core")
      ->check(CLI::Range(0, 256));
  app.add_option("--camera", flags.cameras, "Run MODEL on a V4L2 device, an RTSP URL or a video file; may be repeated")
      ->type_name("NAME SOURCE MODEL");
  app.add_option("--log-level", flags.log_level, "The least severe entries to log (info)")
      ->check(CLI::IsMember(enum_names<LogLevel>()));
  app.add_flag("--insecure-open-network", flags.insecure_open_network,
               "Allow an address beyond loopback, with neither encryption nor authentication");
}

// Throws if the flags are wrong, or leave the settings incomplete or unsafe.
void override_with(const Flags& flags, Config& config) {
  if (!flags.models.empty()) config.models = flags.models;
  if (!flags.media.empty()) config.media = flags.media;
  if (!flags.grpc.empty()) config.grpc = parse_address(flags.grpc);
  if (!flags.device.empty()) config.device = flags.device;
  if (!flags.log_level.empty()) config.log_level = parse_enum<LogLevel>(flags.log_level);
  if (flags.threads >= 0) config.threads = flags.threads;
  config.insecure_open_network |= flags.insecure_open_network;
  require(flags.cameras.size() % 3 == 0, "--camera takes three words: NAME SOURCE MODEL");
  for (size_t i = 0; i < flags.cameras.size(); i += 3) {
    config.cameras.push_back({.name = flags.cameras[i], .source = flags.cameras[i + 1], .model = flags.cameras[i + 2]});
  }
  check_config(config);
}

void serve(const Config& config) {
  set_log_level(config.log_level);
  // A camera or a log reader that goes away must not end the process.
  std::signal(SIGPIPE, SIG_IGN);
  const std::shared_ptr<const Device> device = open_device(config.device, config.threads);
  log(LogLevel::kInfo, "avocetd {} on device {}", AVOCET_VERSION, device->name);

  Service service(config, device);
  std::optional<GrpcServer> server;
  bool cameras_ended = true;
  serve_until_signalled(
      [&] {
        server.emplace(service, config.grpc, config.limits.message_bytes);
        if (!config.grpc.loopback) log(LogLevel::kWarning, "whoever can reach the port can use and change the daemon");
        log(LogLevel::kInfo, "listening for gRPC on {}", to_string(server->address()));
      },
      [&] {
        cameras_ended = service.stop();
        server.reset();
      });
  log(LogLevel::kInfo, "stopped");
  // A frozen camera's read has seconds to go before it times out, and holds nothing that needs putting away.
  if (!cameras_ended) std::_Exit(EXIT_SUCCESS);
}

int run(int count, char** arguments) {
  CLI::App app("Serves models and cameras over gRPC.", "avocetd");
  Flags flags;
  declare(app, flags);
  int status = EXIT_FAILURE;
  try {
    app.parse(count, arguments);
    Config config = flags.config.empty() ? Config{} : read_config(flags.config);
    status = kUsageStatus;
    override_with(flags, config);
    status = EXIT_FAILURE;
    serve(config);
    return EXIT_SUCCESS;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageStatus;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", explain(error));
    return status;
  }
}

}  // namespace
}  // namespace avocet::daemon

int main(int count, char** arguments) { return avocet::daemon::run(count, arguments); }
