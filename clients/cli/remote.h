#pragma once

#include "clients/cli/command.h"

namespace avocet::cli {

// The commands that talk to a daemon: infer, status, model and camera.
std::vector<Command> remote_commands();

}  // namespace avocet::cli
