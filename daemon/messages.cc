#include "daemon/messages.h"

#include "proto/avocet.pb.h"
#include "proto/wire.h"

namespace avocet::daemon {
namespace {

using proto::valid_text;
using Milliseconds = std::chrono::duration<double, std::milli>;

v1::CameraState wire_state(CameraState state) {
  switch (state) {
    case CameraState::kConnecting:
      return v1::CAMERA_STATE_CONNECTING;
    case CameraState::kRunning:
      return v1::CAMERA_STATE_RUNNING;
    case CameraState::kDown:
      return v1::CAMERA_STATE_DOWN;
    case CameraState::kEnded:
      break;
  }
  return v1::CAMERA_STATE_ENDED;
}

void write_frame(const FrameResult& frame, v1::Frame& message) {
  const Clock::duration age = Clock::now() - frame.captured;
  message.set_number(frame.number);
  message.set_unix_time_us((std::chrono::system_clock::now() - age).time_since_epoch() / std::chrono::microseconds(1));
  message.set_inference_ms(Milliseconds(frame.inference).count());
  message.set_age_ms(Milliseconds(age).count());
  proto::write_result(frame.result, *message.mutable_result());
}

}  // namespace

void write_message(const ModelStatus& model, v1::Model& message) {
  message.set_name(model.name);
  message.set_version(model.version);
  message.set_ready(model.error.empty());
  message.set_error(valid_text(model.error));
  if (!message.ready()) return;
  message.set_task(name_of(model.task));
  message.set_quantized(model.quantized);
  message.set_note(model.note);
  if (model.fpga_mac_share) message.set_fpga_mac_share(*model.fpga_mac_share);
  message.set_runs(model.runs);
  message.set_failures(model.failures);
  message.set_fpga_cycles(model.fpga_cycles);
  message.set_fail_overs(model.fail_overs);
  message.set_last_fault(valid_text(model.last_fault));
}

void write_message(const CameraStatus& camera, v1::Camera& message) {
  message.set_name(camera.name);
  message.set_source(valid_text(camera.source));
  message.set_model(camera.model);
  message.set_state(wire_state(camera.state));
  message.set_error(valid_text(camera.error));
  message.set_frames(camera.frames);
  message.set_results(camera.results);
  message.set_reconnections(camera.reconnections);
  message.set_watchers(camera.watchers);
}

void write_message(const CameraUpdate& update, v1::CameraUpdate& message) {
  if (const auto* frame = std::get_if<FrameResult>(&update)) {
    write_frame(*frame, *message.mutable_frame());
  } else {
    write_message(std::get<CameraStatus>(update), *message.mutable_camera());
  }
}

void write_message(const DaemonStatus& status, v1::GetStatusResponse& message) {
  message.set_version(AVOCET_VERSION);
  message.set_device(status.device);
  message.set_uptime_seconds(std::chrono::duration<double>(status.uptime).count());
  message.set_queued_requests(status.queued_requests);
  for (const ModelStatus& model : status.models) write_message(model, *message.add_models());
  for (const CameraStatus& camera : status.cameras) write_message(camera, *message.add_cameras());
}

}  // namespace avocet::daemon
