#include "clients/cpp/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "proto/avocet.grpc.pb.h"
#include "proto/wire.h"

namespace avocet::client {
namespace {

using Stub = v1::Avocet::Stub;

// Longer than the daemon waits for a camera's first frame.
constexpr std::chrono::seconds kCallTimeout{30};

std::shared_ptr<grpc::Channel> open_channel(const std::string& server) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // The connection is not encrypted and may carry a camera's password, so it does not follow http_proxy.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(server, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace

struct Client::State {
  explicit State(std::string address)
      : server(std::move(address)), channel(open_channel(server)), stub(v1::Avocet::NewStub(channel)) {}

  void check(const grpc::Status& status, const grpc::ClientContext& context) const;

  template <typename Request, typename Response>
  Response call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*), const Request& request,
                std::chrono::milliseconds timeout = kCallTimeout) const {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + timeout);
    Response response;
    check(((*stub).*method)(&context, request, &response), context);
    return response;
  }

  std::string server;
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<Stub> stub;
};

void Client::State::check(const grpc::Status& status, const grpc::ClientContext& context) const {
  if (status.ok()) return;
  constexpr std::string_view kHint = "\nhint: ";
  const std::string text = status.error_message();
  const size_t split = text.find(kHint);
  const std::string message = text.substr(0, split);
  const std::string hint = split == std::string::npos ? "" : text.substr(split + kHint.size());

  if (status.error_code() == grpc::INVALID_ARGUMENT) throw InvalidInput(message, hint);
  if (status.error_code() == grpc::DEADLINE_EXCEEDED) {
    throw DeadlineExceeded(fmt::format("the daemon at {} did not answer in time", server));
  }
  if (status.error_code() == grpc::UNIMPLEMENTED) {
    throw Error(fmt::format("the server at {} does not have this call", server), "check that it is a current avocetd");
  }
  // gRPC gives a failed connection the same code as the daemon gives a camera that is down.
  if (status.error_code() == grpc::UNAVAILABLE && !context.GetServerTrailingMetadata().contains(proto::kRefusalKey)) {
    throw Error(fmt::format("no connection to a daemon at {}", server),
                "check that avocetd is running there, or name another with --server HOST:PORT");
  }
  throw Error(message, hint);
}

Client::Client(std::string server) : state_(std::make_unique<State>(std::move(server))) {}
Client::~Client() = default;

v1::InferImageResponse Client::infer_image(const v1::InferImageRequest& request,
                                           std::chrono::milliseconds timeout) const {
  return state_->call(&Stub::InferImage, request, timeout);
}

v1::ListModelsResponse Client::list_models() const { return state_->call(&Stub::ListModels, {}); }
v1::GetStatusResponse Client::status() const { return state_->call(&Stub::GetStatus, {}); }
v1::ListCamerasResponse Client::list_cameras() const { return state_->call(&Stub::ListCameras, {}); }

v1::Camera Client::add_camera(const v1::AddCameraRequest& request) const {
  return state_->call(&Stub::AddCamera, request);
}

void Client::remove_camera(const std::string& name) const {
  v1::RemoveCameraRequest request;
  request.set_name(name);
  state_->call(&Stub::RemoveCamera, request);
}

void Client::watch_camera(const std::string& name, const std::function<bool(const v1::CameraUpdate&)>& handle,
                          std::chrono::milliseconds duration) const {
  v1::WatchCameraRequest request;
  request.set_name(name);
  grpc::ClientContext context;
  if (duration.count() > 0) context.set_deadline(std::chrono::system_clock::now() + duration);
  const auto reader = state_->stub->WatchCamera(&context, request);
  v1::CameraUpdate update;
  while (reader->Read(&update)) {
    // The context cancels the call as it is destroyed.
    if (!handle(update)) return;
  }
  const grpc::Status status = reader->Finish();
  const bool connected = state_->channel->GetState(false) == GRPC_CHANNEL_READY;
  if (status.error_code() != grpc::DEADLINE_EXCEEDED || !connected) state_->check(status, context);
}

}  // namespace avocet::client
