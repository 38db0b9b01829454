#include "clients/cli/remote.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "clients/cli/output.h"
#include "clients/cpp/client.h"
#include "proto/wire.h"
#include "vision/video_source.h"

namespace avocet::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;
using Models = google::protobuf::RepeatedPtrField<v1::Model>;
using Cameras = google::protobuf::RepeatedPtrField<v1::Camera>;

constexpr double kYearSeconds = 365 * 86400;

std::string server_of(const Arguments& arguments) { return arguments.text("--server", client::kDefaultServer); }

client::Client connect(const Arguments& arguments) {
  const std::string server = server_of(arguments);
  const size_t colon = server.rfind(':');
  const std::string port = colon == std::string::npos ? "" : server.substr(colon + 1);
  if (port.empty() || port.find_first_not_of("0123456789") != std::string::npos || server.find('/') < colon) {
    throw UsageError(fmt::format("--server is {}, but must be HOST:PORT", quote(server)));
  }
  return client::Client(server);
}

// A string field that is not UTF-8 would make the daemon refuse the whole request with no reason given.
std::string word(const Arguments& arguments, std::string_view name) {
  std::string text = arguments.text(name);
  if (proto::valid_text(text) != text) throw UsageError(fmt::format("{} is not UTF-8 text", name));
  return text;
}

std::chrono::milliseconds seconds_of(const Arguments& arguments, std::string_view name, double otherwise) {
  return std::chrono::milliseconds(
      std::llround(arguments.number(name, 0.001, kYearSeconds).value_or(otherwise) * 1000));
}

template <typename Message>
void set_threshold(const Arguments& arguments, Message& request) {
  if (const auto threshold = arguments.number("--threshold", 0, 1)) request.set_threshold(*threshold);
}

// The daemon puts a hint on a second line.
std::string one_line(std::string text) {
  if (const size_t end = text.find('\n'); end != std::string::npos) text.replace(end, 1, "; ");
  return printable(text);
}

std::string state_name(const v1::Camera& camera) {
  switch (camera.state()) {
    case v1::CAMERA_STATE_CONNECTING:
      return "connecting";
    case v1::CAMERA_STATE_RUNNING:
      return "running";
    case v1::CAMERA_STATE_DOWN:
      return "down";
    case v1::CAMERA_STATE_ENDED:
      return "ended";
    default:
      return "unknown";
  }
}

Json json_of(const v1::Model& model) {
  return {{"name", model.name()},
          {"version", model.version()},
          {"ready", model.ready()},
          {"error", model.error()},
          {"task", model.task()},
          {"quantized", model.quantized()},
          {"note", model.note()},
          {"fpga_mac_share", model.has_fpga_mac_share() ? Json(model.fpga_mac_share()) : Json()},
          {"runs", model.runs()},
          {"failures", model.failures()},
          {"fpga_cycles", model.fpga_cycles()},
          {"fail_overs", model.fail_overs()},
          {"last_fault", model.last_fault()}};
}

Json json_of(const v1::Camera& camera) {
  return {{"name", camera.name()},        {"source", camera.source()},
          {"model", camera.model()},      {"state", state_name(camera)},
          {"error", camera.error()},      {"frames", camera.frames()},
          {"results", camera.results()},  {"reconnections", camera.reconnections()},
          {"watchers", camera.watchers()}};
}

template <typename Message>
Json json_of(const google::protobuf::RepeatedPtrField<Message>& messages) {
  Json list = Json::array();
  for (const Message& message : messages) list.push_back(json_of(message));
  return list;
}

void print_models(const Models& models) {
  if (models.empty()) return print_line("no models");
  Rows rows{{"MODEL", "VERSION", "STATE", "TASK", "TYPE", "ON FPGA", "RUNS", "FAILURES"}};
  std::vector<std::string> remarks;
  for (const v1::Model& model : models) {
    const std::string name = printable(model.name());
    const std::string version = printable(model.version());
    const auto remark = [&](const std::string& text) {
      if (!text.empty()) remarks.push_back(fmt::format("{} version {}: {}", name, version, one_line(text)));
    };
    remark(model.error());
    remark(model.note());
    if (model.fail_overs() > 0) {
      remark(fmt::format("{} runs failed over to the CPU, last because {}", model.fail_overs(), model.last_fault()));
    }
    if (!model.ready()) {
      rows.push_back({name, version, "not ready", "-", "-", "-", "-", "-"});
      continue;
    }
    rows.push_back({name, version, "ready", printable(model.task()), model.quantized() ? "int8" : "float",
                    model.has_fpga_mac_share() ? fmt::format("{:.0f}%", 100 * model.fpga_mac_share()) : "-",
                    std::to_string(model.runs()), std::to_string(model.failures())});
  }
  print_table(rows, {5, 6, 7});
  for (const std::string& remark : remarks) print_line(remark);
}

void print_cameras(const Cameras& cameras) {
  if (cameras.empty()) return print_line("no cameras");
  Rows rows{{"CAMERA", "STATE", "MODEL", "FRAMES", "RESULTS", "SOURCE"}};
  for (const v1::Camera& camera : cameras) {
    rows.push_back({printable(camera.name()), state_name(camera), printable(camera.model()),
                    std::to_string(camera.frames()), std::to_string(camera.results()), printable(camera.source())});
  }
  print_table(rows, {3, 4});
  for (const v1::Camera& camera : cameras) {
    if (!camera.error().empty()) print_line(fmt::format("{}: {}", printable(camera.name()), one_line(camera.error())));
  }
}

void status(const Arguments& arguments) {
  const v1::GetStatusResponse reply = connect(arguments).status();
  if (arguments.json()) {
    return print_json({{"server", server_of(arguments)},
                       {"version", reply.version()},
                       {"device", reply.device()},
                       {"uptime_seconds", reply.uptime_seconds()},
                       {"queued_requests", reply.queued_requests()},
                       {"models", json_of(reply.models())},
                       {"cameras", json_of(reply.cameras())}});
  }
  print_line(fmt::format("avocetd {} at {}, on device {}, up {:.0f} s, with {} requests queued\n",
                         printable(reply.version()), server_of(arguments), printable(reply.device()),
                         reply.uptime_seconds(), reply.queued_requests()));
  print_models(reply.models());
  print_line("");
  print_cameras(reply.cameras());
}

void list_models(const Arguments& arguments) {
  const v1::ListModelsResponse reply = connect(arguments).list_models();
  arguments.json() ? print_json(json_of(reply.models())) : print_models(reply.models());
}

// An image that cannot be read does not keep the others from their results.
void infer(const Arguments& arguments) {
  constexpr size_t kLargestFile = size_t{1} << 30;
  const client::Client client = connect(arguments);
  const std::chrono::milliseconds timeout = seconds_of(arguments, "--timeout", 300);
  v1::InferImageRequest request;
  request.set_model(word(arguments, "MODEL"));
  request.set_version(word(arguments, "--model-version"));
  set_threshold(arguments, request);

  const std::vector<std::string>& paths = arguments.list("IMAGE");
  size_t failures = 0;
  for (const std::string& path : paths) {
    bool sent = false;
    v1::InferImageResponse reply;
    try {
      const Bytes file = map_file(path);
      require(file.size() <= kLargestFile, "{} is too large for an image", path);
      request.set_image(file.data(), file.size());
      sent = true;
      reply = with_context(path, [&] { return client.infer_image(request, timeout); });
    } catch (const Error& error) {
      if (paths.size() == 1 || (sent && dynamic_cast<const InvalidInput*>(&error) == nullptr)) throw;
      print_error(error);
      ++failures;
      continue;
    }
    Json line{{"input", path}};
    line.update(vision::to_json(proto::read_result(reply.result())));
    print_json(line);
  }
  require(failures == 0, "{} of {} images have no result", failures, paths.size());
}

void list_cameras(const Arguments& arguments) {
  const v1::ListCamerasResponse reply = connect(arguments).list_cameras();
  arguments.json() ? print_json(json_of(reply.cameras())) : print_cameras(reply.cameras());
}

// The daemon takes a relative path from its media folder. On its own machine, a file that is here is what was meant.
std::string source_of(const Arguments& arguments) {
  std::string source = word(arguments, "SOURCE");
  const std::string server = server_of(arguments);
  const bool is_local = server.starts_with("127.") || server.starts_with("localhost:") || server.starts_with("[::1]:");
  std::error_code error;
  if (is_local && vision::source_kind(source) == vision::SourceKind::kFile && std::filesystem::exists(source, error)) {
    return std::filesystem::absolute(source);
  }
  return source;
}

void add_camera(const Arguments& arguments) {
  v1::AddCameraRequest request;
  request.set_name(word(arguments, "NAME"));
  request.set_source(source_of(arguments));
  request.set_model(word(arguments, "--model"));
  request.set_once(arguments.has("--once"));
  set_threshold(arguments, request);
  const v1::Camera camera = connect(arguments).add_camera(request);
  if (arguments.json()) return print_json(json_of(camera));
  print_line(printable(fmt::format("camera {} runs {} on {}", camera.name(), camera.model(), camera.source())));
}

void remove_camera(const Arguments& arguments) {
  const std::string name = word(arguments, "NAME");
  connect(arguments).remove_camera(name);
  arguments.json() ? print_json({{"removed", name}}) : print_line(fmt::format("camera {} is removed", printable(name)));
}

std::string summary_of(const v1::ImageResult& result) {
  constexpr size_t kMostClasses = 3;
  std::vector<std::string> parts;
  for (const v1::Class& each : result.classes()) {
    if (parts.size() < kMostClasses) parts.push_back(fmt::format("{} {:.0f}%", each.label(), 100 * each.score()));
  }
  for (const v1::Detection& each : result.detections()) {
    const v1::Box& box = each.box();
    parts.push_back(fmt::format("{} {:.0f}% [{:.0f}, {:.0f}, {:.0f}, {:.0f}]", each.label(), 100 * each.score(),
                                box.x1(), box.y1(), box.x2(), box.y2()));
  }
  for (const v1::RawOutput& each : result.outputs()) {
    parts.push_back(fmt::format("{} {} {}", each.name(), each.type(), fmt::join(each.shape(), "x")));
  }
  if (!result.embedding().empty()) parts.push_back(fmt::format("an embedding of {}", result.embedding_size()));
  return parts.empty() ? "nothing" : printable(fmt::to_string(fmt::join(parts, "; ")));
}

void print_frame(const Arguments& arguments, const v1::CameraUpdate& update) {
  const v1::Frame& frame = update.frame();
  if (!arguments.json()) {
    return print_line(
        fmt::format("frame {:<6} {:6.1f} ms  {}", frame.number(), frame.inference_ms(), summary_of(frame.result())));
  }
  Json line{{"camera", arguments.text("NAME")},     {"frame", frame.number()},  {"unix_time_us", frame.unix_time_us()},
            {"inference_ms", frame.inference_ms()}, {"age_ms", frame.age_ms()}, {"lost", update.lost()}};
  line.update(vision::to_json(proto::read_result(frame.result())));
  print_json(line);
}

void watch_camera(const Arguments& arguments) {
  const std::optional<int64_t> wanted = arguments.integer("--frames", 1, std::numeric_limits<int32_t>::max());
  int64_t frames = 0;
  const auto handle = [&](const v1::CameraUpdate& update) {
    if (update.lost() > 0)
      print_note(fmt::format("{} results were lost because they were not read in time", update.lost()));
    if (update.has_frame()) {
      print_frame(arguments, update);
      ++frames;
    } else if (update.has_camera()) {
      const v1::Camera& camera = update.camera();
      print_note(fmt::format("camera {} is {}{}{}", printable(camera.name()), state_name(camera),
                             camera.error().empty() ? "" : ": ", one_line(camera.error())));
    }
    return frames != wanted;
  };
  connect(arguments).watch_camera(word(arguments, "NAME"), handle, seconds_of(arguments, "--seconds", 0));
}

}  // namespace

std::vector<Command> remote_commands() {
  const Option server{"--server", "HOST:PORT", fmt::format("The daemon; the default is {}", client::kDefaultServer)};
  const Option threshold{"--threshold", "X", "The least score of a result, from 0 to 1"};
  const Option camera{.names = "NAME", .help = "The camera's name", .required = true};
  return {
      {"infer",
       "Run a daemon's model on images, and print a line of JSON for each",
       {{.names = "MODEL", .help = "The model's name on the daemon", .required = true},
        {.names = "IMAGE", .help = "Image files", .required = true, .repeats = true},
        threshold,
        {"--model-version", "N", "The default is the newest"},
        {"--timeout", "SECONDS", "How long to wait for each image; the default is 300"},
        server},
       infer},
      {"status", "Show a daemon's device, models and cameras", {server}, status},
      {"model", "A daemon's models"},
      {"model list", "List the models, and say why any is not ready", {server}, list_models},
      {"camera", "A daemon's cameras"},
      {"camera list", "List the cameras, and say why any is down", {server}, list_cameras},
      {"camera add",
       "Run a model on a camera",
       {camera,
        {.names = "SOURCE",
         .help = "A V4L2 device, an RTSP URL, or a video in the daemon's media folder",
         .required = true},
        {.names = "--model", .value = "M", .help = "The model's name on the daemon", .required = true},
        threshold,
        {"--once", "", "Play a video once, and not in a loop"},
        server},
       add_camera},
      {"camera remove", "Stop a camera", {camera, server}, remove_camera},
      {"camera watch",
       "Print a line for each frame's result",
       {camera, {"--frames", "N", "Stop after this many results"}, {"--seconds", "S", "Stop after this long"}, server},
       watch_camera},
  };
}

}  // namespace avocet::cli
