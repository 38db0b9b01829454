#include <nlohmann/json.hpp>

#include "clients/cli/local.h"
#include "clients/cli/output.h"
#include "converter/import.h"

namespace avocet::cli {
namespace {

void ops(const Arguments& arguments) {
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows{{"format", "operator"}};
  for (const converter::SupportedOperator& entry : converter::supported_operators()) {
    list.push_back({{"format", entry.format},
                    {"operator", entry.name},
                    {"supported", true},
                    {"int8", nullptr},
                    {"fpga", nullptr},
                    {"reason", ""}});
    rows.push_back({entry.format, entry.name});
  }
  if (arguments.json()) return print_json(list);
  print_table(rows);
}

}  // namespace

Command ops_command() {
  return {"ops",
          "List the operators that can be converted",
          {{"--device", "NAME", "Changes nothing: the list is the same for every device"}},
          ops};
}

}  // namespace avocet::cli
