#include "daemon/grpc_server.h"

#include <grpc/support/log.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "daemon/inference_protocol.h"
#include "daemon/messages.h"
#include "proto/avocet.grpc.pb.h"
#include "proto/inference.grpc.pb.h"
#include "proto/wire.h"

namespace avocet::daemon {
namespace {

namespace oip = inference;
using namespace std::chrono_literals;
using Context = grpc::CallbackServerContext;
using Reply = grpc::ServerUnaryReactor;

template <typename Kind>
bool is(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

grpc::StatusCode code_of(const std::exception& error) {
  if (is<InvalidInput>(error)) return grpc::INVALID_ARGUMENT;
  if (is<NotFound>(error)) return grpc::NOT_FOUND;
  if (is<AlreadyExists>(error)) return grpc::ALREADY_EXISTS;
  if (is<Forbidden>(error)) return grpc::PERMISSION_DENIED;
  if (is<DeadlineExceeded>(error)) return grpc::DEADLINE_EXCEEDED;
  if (is<Overloaded>(error) || is<std::bad_alloc>(error)) return grpc::RESOURCE_EXHAUSTED;
  if (is<Unavailable>(error)) return grpc::UNAVAILABLE;
  return grpc::INTERNAL;
}

grpc::Status status_of(Context& context, const std::exception_ptr& failure) {
  // The message travels in a header, where escaping may triple it and clients accept 8 KiB.
  constexpr size_t kLongestMessage = 2000;
  if (!failure) return grpc::Status::OK;
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    const grpc::StatusCode code = code_of(error);
    const std::string message = proto::valid_text(explain(error).substr(0, kLongestMessage));
    log(code == grpc::INTERNAL ? LogLevel::kError : LogLevel::kDebug, "a call failed: {}", message);
    context.AddTrailingMetadata(proto::kRefusalKey, "1");
    return {code, message};
  }
}

// For a call that `begin` hands on, to be finished later. If `begin` throws, the call fails now.
template <typename Begin>
Reply* answer_later(Context* context, const Begin& begin) {
  Reply* reply = context->DefaultReactor();
  try {
    begin([context, reply](const std::exception_ptr& error) { reply->Finish(status_of(*context, error)); });
  } catch (...) {
    reply->Finish(status_of(*context, std::current_exception()));
  }
  return reply;
}

template <typename Body>
Reply* answer(Context* context, const Body& body) {
  return answer_later(context, [&](const auto& finish) {
    body();
    finish(nullptr);
  });
}

Deadline deadline_of(const Context& context) {
  const auto left = context.deadline() - std::chrono::system_clock::now();
  return left > 24h * 365 ? kNoDeadline : Clock::now() + left;
}

// A client that has gone while its request was queued is not worth a run.
void check_wanted(const Context& context) {
  if (context.IsCancelled()) throw Unavailable("the client has cancelled the call");
}

template <typename Message>
std::optional<float> threshold_of(const Message& request) {
  return request.has_threshold() ? std::optional(request.threshold()) : std::nullopt;
}

class InferenceService final : public oip::GRPCInferenceService::CallbackService {
 public:
  explicit InferenceService(daemon::Service& service) : service_(service) {}

  Reply* ServerLive(Context* context, const oip::ServerLiveRequest*, oip::ServerLiveResponse* response) override {
    return answer(context, [&] { response->set_live(true); });
  }

  Reply* ServerReady(Context* context, const oip::ServerReadyRequest*, oip::ServerReadyResponse* response) override {
    return answer(context, [&] { response->set_ready(service_.is_ready()); });
  }

  // Clients poll this for a model that may not be there yet, so that is an answer and not an error.
  Reply* ModelReady(Context* context, const oip::ModelReadyRequest* request,
                    oip::ModelReadyResponse* response) override {
    return answer(context, [&] {
      try {
        response->set_ready(service_.models().find(request->name(), request->version()) && service_.is_ready());
      } catch (const Error&) {
        response->set_ready(false);
      }
    });
  }

  Reply* ServerMetadata(Context* context, const oip::ServerMetadataRequest*,
                        oip::ServerMetadataResponse* response) override {
    return answer(context, [&] {
      response->set_name("avocet");
      response->set_version(AVOCET_VERSION);
    });
  }

  Reply* ModelMetadata(Context* context, const oip::ModelMetadataRequest* request,
                       oip::ModelMetadataResponse* response) override {
    return answer(context, [&] {
      const auto model = service_.models().find(request->name(), request->version());
      response->set_name(model->name());
      response->set_platform("avocet_avm");
      for (const std::string& version : service_.models().versions(model->name())) response->add_versions(version);
      describe_ports(model->graph(), *response);
    });
  }

  Reply* ModelInfer(Context* context, const oip::ModelInferRequest* request,
                    oip::ModelInferResponse* response) override {
    return answer_later(context, [&](const auto& finish) {
      auto found = service_.models().find(request->model_name(), request->model_version());
      std::vector<Tensor> tensors = read_inputs(found->graph(), *request);
      const bool quick = found->is_quick(tensors);
      auto work = [context, request, response, inputs = std::move(tensors),
                   requested = requested_outputs(found->graph(), *request)](const ServedModel& model,
                                                                            Deadline deadline) {
        check_wanted(*context);
        const RunResult result = model.run(inputs, deadline);
        response->set_model_name(model.name());
        response->set_model_version(model.version());
        response->set_id(request->id());
        write_outputs(model.graph(), result.outputs, requested, *response);
        auto& parameters = *response->mutable_parameters();
        if (result.fpga_cycles > 0) parameters["fpga_cycles"].set_int64_param(result.fpga_cycles);
        if (!result.fault.empty()) parameters["fault"].set_string_param(proto::valid_text(result.fault));
      };
      service_.submit(std::move(found),
                      {deadline_of(*context), request->ByteSizeLong(), std::move(work), finish, quick});
    });
  }

 private:
  daemon::Service& service_;
};

// One client's WatchCamera. gRPC allows one write at a time, so the rest wait in the subscription.
class Watch final : public grpc::ServerWriteReactor<v1::CameraUpdate> {
 public:
  explicit Watch(Context& context) : context_(context) {}

  static Watch* begin(Context& context, Cameras& cameras, const std::string& name) {
    const auto watch = std::make_shared<Watch>(context);
    watch->self_ = watch;
    watch->subscription_ = std::make_shared<Subscription>([weak = std::weak_ptr(watch)] {
      if (const auto alive = weak.lock()) alive->pump();
    });
    try {
      cameras.find(name)->subscribe(watch->subscription_);
    } catch (...) {
      watch->subscription_->end(std::current_exception());
    }
    return watch.get();
  }

  void OnWriteDone(bool sent) override {
    {
      const std::lock_guard lock(mutex_);
      busy_ = false;
      cancelled_ |= !sent;
    }
    pump();
  }

  void OnCancel() override {
    {
      const std::lock_guard lock(mutex_);
      cancelled_ = true;
    }
    pump();
  }

  void OnDone() override { self_.reset(); }

 private:
  void pump() {
    std::unique_lock lock(mutex_);
    if (busy_) return;
    const bool cancelled = cancelled_;
    const Subscription::Next next = cancelled ? Subscription::Next{.ended = true} : subscription_->next();
    busy_ = next.update || next.ended;
    lock.unlock();
    if (next.ended) {
      Finish(cancelled ? grpc::Status::CANCELLED : status_of(context_, next.error));
    } else if (next.update) {
      message_.Clear();
      message_.set_lost(next.lost);
      write_message(*next.update, message_);
      StartWrite(&message_);
    }
  }

  Context& context_;
  std::shared_ptr<Watch> self_;  // until gRPC is done with this object
  std::shared_ptr<Subscription> subscription_;
  v1::CameraUpdate message_;
  std::mutex mutex_;
  bool busy_ = false;  // writing, or finished
  bool cancelled_ = false;
};

class AvocetService final : public v1::Avocet::CallbackService {
 public:
  explicit AvocetService(daemon::Service& service) : service_(service) {}

  Reply* InferImage(Context* context, const v1::InferImageRequest* request, v1::InferImageResponse* response) override {
    return answer_later(context, [&](const auto& finish) {
      auto found = service_.models().find(request->model(), request->version());
      found->check_image_request(threshold_of(*request));
      const auto work = [context, request, response](const ServedModel& model, Deadline deadline) {
        check_wanted(*context);
        const vision::Image image = model.decode(Bytes::borrow(request->image().data(), request->image().size()));
        proto::write_result(model.run(image, threshold_of(*request), deadline), *response->mutable_result());
        response->set_model(model.name());
        response->set_version(model.version());
      };
      service_.submit(std::move(found), {deadline_of(*context), request->ByteSizeLong(), work, finish});
    });
  }

  Reply* ListModels(Context* context, const v1::ListModelsRequest*, v1::ListModelsResponse* response) override {
    return answer(context, [&] {
      for (const ModelStatus& model : service_.models().list()) write_message(model, *response->add_models());
    });
  }

  Reply* GetStatus(Context* context, const v1::GetStatusRequest*, v1::GetStatusResponse* response) override {
    return answer(context, [&] { write_message(service_.status(), *response); });
  }

  Reply* ListCameras(Context* context, const v1::ListCamerasRequest*, v1::ListCamerasResponse* response) override {
    return answer(context, [&] {
      for (const CameraStatus& camera : service_.cameras().list()) write_message(camera, *response->add_cameras());
    });
  }

  Reply* AddCamera(Context* context, const v1::AddCameraRequest* request, v1::Camera* response) override {
    return answer_later(context, [&](const auto& finish) {
      service_.cameras().add_requested({.name = request->name(),
                                        .source = request->source(),
                                        .model = request->model(),
                                        .threshold = threshold_of(*request),
                                        .loop = !request->once()},
                                       [response, finish](const CameraStatus& camera, const std::exception_ptr& error) {
                                         write_message(camera, *response);
                                         finish(error);
                                       });
    });
  }

  Reply* RemoveCamera(Context* context, const v1::RemoveCameraRequest* request, v1::RemoveCameraResponse*) override {
    return answer(context, [&] { service_.cameras().remove(request->name()); });
  }

  grpc::ServerWriteReactor<v1::CameraUpdate>* WatchCamera(Context* context,
                                                          const v1::WatchCameraRequest* request) override {
    return Watch::begin(*context, service_.cameras(), request->name());
  }

 private:
  daemon::Service& service_;
};

}  // namespace

struct GrpcServer::State {
  explicit State(Service& service) : inference(service), own(service) {}

  InferenceService inference;
  AvocetService own;
  std::unique_ptr<grpc::Server> server;
};

GrpcServer::GrpcServer(Service& service, const Address& address, size_t message_bytes)
    : address_(address), state_(std::make_unique<State>(service)) {
  gpr_set_log_function([](gpr_log_func_args* entry) { log(LogLevel::kDebug, "gRPC: {}", entry->message); });
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(to_string(address), grpc::InsecureServerCredentials(), &port);
  // By default a second daemon would share the port, and get some of the first one's clients.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(static_cast<int>(message_bytes));
  builder.RegisterService(&state_->inference);
  builder.RegisterService(&state_->own);
  state_->server = builder.BuildAndStart();
  if (!state_->server || port == 0) {
    throw Error(fmt::format("cannot listen on {}: the port is in use, or is not this user's or this machine's to take",
                            to_string(address)),
                "stop the program that has it, or choose another with --grpc");
  }
  address_.port = port;
}

GrpcServer::~GrpcServer() { state_->server->Shutdown(std::chrono::system_clock::now() + 500ms); }

}  // namespace avocet::daemon
