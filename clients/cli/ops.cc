#include <nlohmann/json.hpp>

#include "clients/cli/local.h"
#include "clients/cli/output.h"
#include "converter/import.h"

namespace avocet::cli {
namespace {

std::string reason_of(const converter::SupportedOperator& entry) {
  if (!entry.not_applicable.empty()) return "not applicable: " + entry.not_applicable;
  if (entry.fpga) return "";
  return entry.int8 ? "the FPGA has no engine for it, so it runs on the CPU, in INT8"
                    : "it has no INT8 form, so it runs on the CPU, unless conversion folds it away";
}

void ops(const Arguments& arguments) {
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows{
      {"format", "operator", "INT8", "FPGA", "checked against", "why not on the FPGA"}};
  for (const converter::SupportedOperator& entry : converter::supported_operators()) {
    const bool supported = entry.not_applicable.empty();
    const char* oracle = entry.has_stand_in ? "NumPy" : "framework";
    list.push_back({{"format", entry.format},
                    {"operator", entry.name},
                    {"supported", supported},
                    {"int8", entry.int8},
                    {"fpga", entry.fpga},
                    {"checked_against", supported ? Json(oracle) : Json()},
                    {"reason", reason_of(entry)}});
    rows.push_back({entry.format, entry.name, entry.int8 ? "yes" : "no", entry.fpga ? "yes" : "no",
                    supported ? oracle : "", reason_of(entry)});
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
