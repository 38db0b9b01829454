#include <nlohmann/json.hpp>

#include "clients/cli/local.h"
#include "clients/cli/output.h"
#include "converter/import.h"

namespace avocet::cli {
namespace {

const char* reason_of(const converter::SupportedOperator& entry) {
  if (entry.fpga) return "";
  return entry.int8 ? "the FPGA has no engine for it, so it runs on the CPU, in INT8"
                    : "it has no INT8 form, so it runs on the CPU, unless conversion folds it away";
}

void ops(const Arguments& arguments) {
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows{{"format", "operator", "INT8", "FPGA", "why not on the FPGA"}};
  for (const converter::SupportedOperator& entry : converter::supported_operators()) {
    list.push_back({{"format", entry.format},
                    {"operator", entry.name},
                    {"supported", true},
                    {"int8", entry.int8},
                    {"fpga", entry.fpga},
                    {"reason", reason_of(entry)}});
    rows.push_back({entry.format, entry.name, entry.int8 ? "yes" : "no", entry.fpga ? "yes" : "no", reason_of(entry)});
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
