// A blocking client for Avocet's own service. proto/avocet.proto documents the calls.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "base/error.h"
#include "proto/avocet.pb.h"

namespace avocet::client {

inline constexpr std::string_view kDefaultServer = "127.0.0.1:8001";

// A call throws InvalidInput if the daemon finds fault with the request, DeadlineExceeded if it has no answer in time,
// and otherwise Error. Any number of threads may use one client.
class Client {
 public:
  // `server` is HOST:PORT. Nothing connects until the first call.
  explicit Client(std::string server = std::string(kDefaultServer));
  ~Client();

  v1::InferImageResponse infer_image(const v1::InferImageRequest& request, std::chrono::milliseconds timeout) const;

  v1::ListModelsResponse list_models() const;
  v1::GetStatusResponse status() const;

  v1::ListCamerasResponse list_cameras() const;
  v1::Camera add_camera(const v1::AddCameraRequest& request) const;
  void remove_camera(const std::string& name) const;

  // Calls `handle` for each update. Returns when that returns false, the stream ends or `duration` has passed; zero
  // sets no limit.
  void watch_camera(const std::string& name, const std::function<bool(const v1::CameraUpdate&)>& handle,
                    std::chrono::milliseconds duration = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace avocet::client
