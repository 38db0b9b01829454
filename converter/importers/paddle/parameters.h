// Finds a program's parameters: all in one file, in the order of their names, or each in a file with its name.
#pragma once

#include "converter/importers/paddle/program.h"
#include "converter/importers/weights.h"

namespace avocet::importers::paddle {

class Parameters {
 public:
  // `embedded` are those that the program's own file holds.
  Parameters(std::filesystem::path file, const file::Program& program, std::optional<StoredTensors> embedded,
             const converter::ImportOptions& options);

  // Empty if the program has no such parameter. Half-precision values are widened.
  std::optional<Tensor> find(const std::string& name);

 private:
  Tensor load(const file::Variable& variable);
  void index_combined_file();

  std::filesystem::path program_file_;
  std::filesystem::path folder_;
  std::map<std::string, const file::Variable*> variables_;
  std::optional<StoredTensors> embedded_;
  std::optional<std::filesystem::path> combined_file_;
  std::map<std::string, int64_t> offsets_;  // into the combined file
  std::optional<RandomWeights> random_;
};

// Elements as a file stores them, in one of Paddle's types.
Tensor stored_tensor(const file::TensorType& stored, Bytes elements);

}  // namespace avocet::importers::paddle
