#include "daemon/service.h"

namespace avocet::daemon {

Service::Service(const Config& config, std::shared_ptr<const Device> device)
    : request_time_(config.limits.request_time),
      device_(std::move(device)),
      models_(config.models, device_),
      scheduler_(config.limits.scheduler),
      cameras_(config, models_, scheduler_) {
  for (const CameraConfig& camera : config.cameras) {
    with_context("a camera's name", [&] { check_name(camera.name); });
    try {
      with_context("camera " + quote(camera.name), [&] { cameras_.add_configured(camera); });
    } catch (const Unavailable& error) {
      // Its model's file is bad, which must not keep the other models and cameras from serving.
      log(LogLevel::kError, "{}", explain(error));
    }
  }
}

void Service::submit(std::shared_ptr<const ServedModel> model, Request request) {
  const Deadline deadline = std::min(request.deadline, Clock::now() + request_time_);
  if (request.quick && !stopping_) {
    request.work(*model, deadline);
    return request.done(nullptr);
  }
  scheduler_.submit(
      {.lane = "model " + model->name(),
       .deadline = deadline,
       .bytes = request.bytes,
       .work = [model = std::move(model), work = std::move(request.work), deadline] { work(*model, deadline); },
       .done = std::move(request.done)});
}

DaemonStatus Service::status() const {
  return {.device = device_->name,
          .uptime = Clock::now() - started_,
          .queued_requests = scheduler_.queued(),
          .models = models_.list(),
          .cameras = cameras_.list()};
}

bool Service::stop() {
  stopping_ = true;
  const bool threads_ended = cameras_.stop();
  scheduler_.stop();
  return threads_ended;
}

}  // namespace avocet::daemon
