// Replays the packs in tests/conformance/packs, or in $AVOCET_PACKS. Only cases whose names contain $AVOCET_CASE run,
// and $AVOCET_PRINT_GRAPH prints their graphs.
#include <fstream>
#include <set>

#include "converter/import.h"
#include "tests/conformance/case.h"
#include "tests/support/support.h"

namespace avocet::conformance {
namespace {

namespace fs = std::filesystem;

std::string setting(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

std::vector<fs::path> packs() {
  std::vector<fs::path> paths;
  for (const auto& entry : fs::directory_iterator(setting("AVOCET_PACKS", "tests/conformance/packs"))) {
    if (entry.path().extension() == ".zip") paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

Outcome replay(const Case& c) {
  const test::ScratchFolder folder;
  for (const auto& [name, content] : c.files) {
    const fs::path path = folder / "source" / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << content.text();
  }
  return replay(folder / "source" / c.files.at(0).first, folder / "model.avm", c.runs, c.tolerance);
}

class Pack : public testing::TestWithParam<fs::path> {};

TEST_P(Pack, EveryCasePasses) {
  for (const Case& c : read_pack(GetParam())) {
    if (c.name.find(setting("AVOCET_CASE", "")) == std::string::npos) continue;
    const Outcome outcome = replay(c);
    if (!c.refusal.empty()) {
      EXPECT_THAT(outcome.message, testing::HasSubstr(c.refusal)) << c.name;
    } else if (outcome.kind != Outcome::kPassed || c.runs.empty()) {
      ADD_FAILURE() << c.name << ": " << (c.runs.empty() ? "it has no runs" : outcome.message);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Pack, testing::ValuesIn(packs()),
                         [](const auto& pack) { return pack.param.stem().string(); });

class Format : public testing::TestWithParam<std::string> {};

TEST_P(Format, EveryRowHasACaseAndSaysWhatCheckedIt) {
  std::map<std::string, bool> has_framework_case;
  for (const fs::path& pack : packs()) {
    for (const Case& c : read_pack(pack)) {
      if (!c.refusal.empty()) continue;
      for (const std::string& row : c.rows) has_framework_case[row] |= !c.source.starts_with("numpy");
    }
  }
  std::string uncovered;
  std::string mislabelled;
  for (const converter::SupportedOperator& row : converter::supported_operators()) {
    if (row.format != GetParam() || !row.not_applicable.empty()) continue;
    const auto found = has_framework_case.find(row.format + ":" + row.name);
    if (found == has_framework_case.end()) {
      uncovered += row.name + " ";
    } else if (found->second == row.has_stand_in) {
      mislabelled += row.name + " ";
    }
  }
  EXPECT_EQ(uncovered, "") << "no case covers these";
  EXPECT_EQ(mislabelled, "") << "a row is marked as a stand-in if, and only if, all its cases come from NumPy";
}

TEST_P(Format, EveryRowOfTheVendorsTablesIsListed) {
  SKIP_WITHOUT_SHARED_DATA();
  std::set<std::string> listed;
  for (const converter::SupportedOperator& row : converter::supported_operators()) {
    if (row.format == GetParam()) listed.insert(row.name);
  }
  std::ifstream table(test::shared_data("../spec/operators.tsv"));
  std::string missing;
  int rows = 0;
  for (std::string vendor, format, name, mark; std::getline(table, vendor, '\t') && std::getline(table, format, '\t') &&
                                               std::getline(table, name, '\t') && std::getline(table, mark);) {
    if (format != GetParam()) continue;
    ++rows;
    if (listed.insert(name).second) missing += name + " ";
  }
  EXPECT_GT(rows, 0);
  EXPECT_EQ(missing, "");
}

INSTANTIATE_TEST_SUITE_P(, Format, testing::Values("onnx", "paddle", "paddle-api"), [](const auto& format) {
  std::string name = format.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace
}  // namespace avocet::conformance
