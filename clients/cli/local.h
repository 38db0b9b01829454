// The commands that need no daemon.
#pragma once

#include "clients/cli/command.h"

namespace avocet::cli {

Command convert_command();
Command inspect_command();
Command run_command();
Command check_command();
Command bench_command();
Command ops_command();

}  // namespace avocet::cli
