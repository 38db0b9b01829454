#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "clients/cli/local.h"
#include "clients/cli/output.h"
#include "clients/cli/remote.h"

namespace avocet::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

std::vector<Command> all_commands() {
  std::vector<Command> commands{convert_command(), inspect_command(), run_command(),
                                check_command(),   bench_command(),   ops_command()};
  for (Command& command : remote_commands()) commands.push_back(std::move(command));
  return commands;
}

std::string key_of(const Option& option) { return option.names.substr(option.names.rfind(',') + 1); }

void declare(CLI::App& parser, const Option& option) {
  const bool is_positional = !option.names.starts_with('-');
  if (!is_positional && option.value.empty()) {
    parser.add_flag(option.names, option.help)->disable_flag_override();
    return;
  }
  CLI::Option* added = parser.add_option(option.names)->description(option.help);
  added->type_name(option.value)->required(option.required);
  if (option.repeats) added->take_all();
  if (option.repeats && is_positional) added->expected(1, -1)->allow_extra_args();
}

Arguments arguments_of(const CLI::App& parser, const Command& command) {
  Arguments::Values values;
  for (const Option& option : command.options) values[key_of(option)] = parser.get_option(key_of(option))->results();
  return Arguments(std::move(values));
}

int run(int argc, char** argv) {
  CLI::App app("Converts neural networks, runs them on the FPGA and the CPU, and talks to avocetd.", "avocet");
  app.set_version_flag("--version", "avocet " AVOCET_VERSION);
  app.require_subcommand(0, 1);

  std::vector<Command> commands = all_commands();
  std::map<std::string, CLI::App*> parsers{{"", &app}};
  for (Command& command : commands) {
    const size_t space = command.name.rfind(' ');
    CLI::App* parent = parsers.at(space == std::string::npos ? "" : command.name.substr(0, space));
    CLI::App* parser = parent->add_subcommand(command.name.substr(space + 1), command.summary);
    if (command.run) command.options.push_back({"--json", "", "Print the result as JSON"});
    for (const Option& option : command.options) declare(*parser, option);
    parsers[command.name] = parser;
  }

  const auto chosen = [&]() -> const Command* {
    const auto last = std::find_if(commands.rbegin(), commands.rend(),
                                   [&](const Command& command) { return parsers.at(command.name)->parsed(); });
    return last == commands.rend() ? nullptr : &*last;
  };
  const auto refuse = [&](const Error& error) {
    const std::string help = fmt::format("see `avocet {}--help`", chosen() != nullptr ? chosen()->name + " " : "");
    print_error(Error(error.what(), error.hint().empty() ? help : error.hint()));
    return kWrongUsage;
  };
  try {
    app.parse(argc, argv);
    const Command* command = chosen();
    if (command == nullptr || !command->run) throw UsageError("a command is needed");
    command->run(arguments_of(*parsers.at(command->name), *command));
    return 0;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return refuse(Error(error.what()));
  } catch (const UsageError& error) {
    return refuse(error);
  }
}

}  // namespace
}  // namespace avocet::cli

int main(int argc, char** argv) {
  // Our own messages do not use this stream. OpenCV does, for every damaged image, whatever its log level.
  std::cerr.setstate(std::ios::badbit);
  try {
    return avocet::cli::run(argc, argv);
  } catch (const std::exception& error) {
    avocet::cli::print_error(error);
    return avocet::cli::kFailure;
  }
}
