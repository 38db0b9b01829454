// The service layer's state as the messages of proto/avocet.proto. Nothing here knows the transport.
#pragma once

#include "daemon/service.h"

namespace avocet::v1 {
class Camera;
class CameraUpdate;
class GetStatusResponse;
class Model;
}  // namespace avocet::v1

namespace avocet::daemon {

void write_message(const ModelStatus& model, v1::Model& message);
void write_message(const CameraStatus& camera, v1::Camera& message);
void write_message(const CameraUpdate& update, v1::CameraUpdate& message);
void write_message(const DaemonStatus& status, v1::GetStatusResponse& message);

}  // namespace avocet::daemon
