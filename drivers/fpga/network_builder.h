// Keeps track of where a graph's values lie while its nodes become layers, and admits only layers that fit the chip.
#pragma once

#include <unordered_map>

#include "base/error.h"
#include "drivers/fpga/network.h"
#include "graph/graph.h"

namespace avocet::fpga {

// A layer is past what the accelerator's memory or instructions can hold.
class TooLarge : public Error {
 public:
  using Error::Error;
};

// A value as some channels of a plane. Slices and shuffles only change this list, so they cost nothing until a reader
// needs the channels side by side.
struct View {
  size_t plane = 0;
  std::vector<int64_t> channels;

  Interval span() const;

  // The channels are adjacent and in order.
  bool is_run() const;
};

// Images are [..., height, width, channels]. A tensor of lower rank is one pixel wide, so that its rows are short.
Plane plane_of(const Shape& shape);

// Every method throws an Error, with a reason for the user, for what the accelerator cannot take.
class NetworkBuilder {
 public:
  NetworkBuilder(const isa::Profile& profile, const Graph& graph);

  void add_input(ValueId value);
  void add_output(ValueId value);

  // The node that is charged with the layers from now on.
  void set_node(size_t node) { node_ = node; }

  const isa::Profile& profile() const { return *network_.profile; }

  // The dimensions of a value, and of a view.
  Plane plane_for(ValueId value) const;
  Plane plane_for(const View& view) const;

  // A value that has not been bound is a constant or an input.
  const View& view(ValueId value);
  void bind(ValueId value, View view) { views_[value] = std::move(view); }
  View whole(size_t plane) const;

  // Each pixel of the result reads the same pixel of the view.
  Source pointwise(const View& view) const;

  // The value as adjacent channels, which is all that the vector engine can read.
  Source run_of(ValueId value);

  // The plane that holds the value and nothing else. Like run_of(), it binds the value to a copy if it must.
  size_t dense(ValueId value);

  // Copies any channels of a plane, repeated or not, into a new one. A channel of -1 gives `fill`.
  View select(const View& from, int64_t fill = 0);

  // The view itself if it is a run, and else a copy.
  View adjacent(const View& view) { return view.is_run() ? view : select(view); }

  // The same bytes in other dimensions. Unless they already lie so, they pass through DDR, where planes are dense.
  View reshaped(const View& view, Plane as);

  const Plane& storage_of(const View& view) const { return network_.planes[network_.planes[view.plane].storage]; }

  // Returns the layer's result. Throws TooLarge, having added nothing, unless it fits at least in a stage of its own.
  View add_layer(Layer layer, Plane result);

  Layer& producer(const View& view) { return network_.layers[network_.planes[view.plane].producer]; }

  Network finish() &&;

 private:
  bool is_whole(const View& view) const;
  size_t add_plane(Plane plane);
  void place(size_t plane, isa::Region region, std::vector<Interval>& ports);
  void check_window(const Source& source) const;

  const Graph& graph_;
  Network network_;
  std::unordered_map<ValueId, View> views_;
  size_t node_ = 0;
};

}  // namespace avocet::fpga
