#include "converter/passes/optimise.h"

#include "base/error.h"
#include "converter/passes/passes.h"

namespace avocet::converter {

std::span<const Pass> optimising_passes() {
  static constexpr Pass kSimplify{"simplifying", simplify};
  static constexpr Pass kMerge{"merging common nodes", merge_common};
  // Idioms are easiest to see once the transposes between their nodes are gone, but a shuffle's own transpose must be
  // recognised before it is sunk. Simplifying comes after sinking, as it turns some transposes into reshapes.
  static constexpr std::array kPasses{kMerge,
                                      Pass{"recognising channel shuffles", recognise_shuffles},
                                      Pass{"recognising normalisations", recognise_normalisations},
                                      Pass{"sinking transposes", sink_transposes},
                                      kSimplify,
                                      kMerge,
                                      Pass{"recognising activations", recognise_activations},
                                      Pass{"folding space-to-depth", fold_space_to_depth},
                                      Pass{"folding into convolutions", fold_into_convolutions},
                                      kSimplify,
                                      kMerge};
  return kPasses;
}

Graph optimise(const Graph& graph) {
  Graph result = graph;
  for (Node& node : result.nodes) {
    for (Graph& region : node.regions) region = optimise(region);
  }
  for (const Pass& pass : optimising_passes()) result = with_context(pass.name, [&] { return pass.run(result); });
  return result;
}

}  // namespace avocet::converter
