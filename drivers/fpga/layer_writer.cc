#include "drivers/fpga/layer_writer.h"

namespace avocet::fpga {
namespace {

constexpr int64_t kAddressEnd = int64_t{1} << 22;
constexpr int64_t kMinSliceCycles = 256;  // keeps the gaps between slices small

// How far apart the inputs of neighbouring outputs lie.
int64_t input_step(const Axis& axis, const Outputs& outputs) {
  return outputs.count == 1 ? 0 : axis.start(outputs.first + outputs.step) - axis.start(outputs.first);
}

// The source's row, counted through the whole batch, of an output's first tap.
int64_t input_row(const Axis& y, int64_t output) { return output / y.output * y.input + y.start(output); }

Outputs part_of(const Outputs& outputs, int64_t index, int64_t parts) {
  const Interval part = Interval{0, outputs.count}.part(index, parts);
  return {outputs.first + part.begin * outputs.step, part.size(), outputs.step};
}

// Adds the parts of one image's runs that lie within `outputs`. The image starts at output `origin`.
void add_sampled_runs(const Sampling& sampling, int64_t origin, Interval outputs, std::vector<Outputs>& runs) {
  for (const Outputs& run : sampling.runs) {
    const auto before = [&](int64_t end) {
      return std::clamp<int64_t>(ceil_div(end - origin - run.first, run.step), 0, run.count);
    };
    const Interval within{before(outputs.begin), before(outputs.end)};
    if (!within.empty()) runs.push_back({origin + run.first + within.begin * run.step, within.size(), run.step});
  }
}

void set_blocks(isa::Compute& compute, int64_t channels, int64_t per_block) {
  isa::Loops& loops = compute.loops;
  loops.blocks = ceil_div(channels, per_block);
  loops.channels = std::min(channels, per_block);
  loops.last_channels = channels - (loops.blocks - 1) * per_block;
  compute.destination.block_step = per_block;
}

isa::Mode mode_of(Kind kind) {
  switch (kind) {
    case Kind::kDepthwise:
      return isa::Mode::kDepthwise;
    case Kind::kMax:
      return isa::Mode::kMax;
    case Kind::kAdd:
      return isa::Mode::kAdd;
    case Kind::kMultiply:
      return isa::Mode::kMultiply;
    default:
      return isa::Mode::kSum;
  }
}

}  // namespace

std::vector<Interval> OnChip::unwrap(Interval some) const {
  std::vector<Interval> parts;
  for (int64_t row = some.begin; row < some.end; row = parts.back().end) {
    parts.push_back({row, std::min(some.end, row - row % rows + rows)});
  }
  return parts;
}

void OnChip::touch(Interval some, Interval channels, bool writes, std::vector<Access>& accesses) const {
  for (const Interval part : unwrap(some)) {
    accesses.push_back({.writes = writes,
                        .bytes = Interval::of(address + part.begin % rows * pitch, part.size() * pitch),
                        .origin = address,
                        .period = pixel_bytes,
                        .lanes = channels});
  }
}

isa::View OnChip::view(int64_t row, int64_t row_step, int64_t column) const {
  const int64_t wrap = is_ring ? rows * pitch : kAddressEnd;
  return {.base = modulo(address + column, kAddressEnd),
          .ring = is_ring ? wrap : 0,
          .first = modulo(row * pitch, wrap),
          .y_step = row_step * pitch % wrap};
}

void write_transfer(const Network& network, isa::Opcode opcode, size_t plane, int64_t stride, Interval rows,
                    Interval bytes, int64_t address, int64_t pitch, Assembler& assembler) {
  const Plane& home = network.planes[network.planes[plane].storage];
  const bool stores = opcode == isa::Opcode::kStore;
  const bool contiguous = bytes.size() == stride && pitch == stride;
  for (int64_t row = rows.begin; row < rows.end; row += kMaxCount) {
    const int64_t count = std::min(kMaxCount, rows.end - row);
    const isa::Transfer transfer{.region = home.region,
                                 .memory = isa::Memory::kActivations,
                                 .rows = contiguous ? 1 : count,
                                 .bytes = contiguous ? count * stride : bytes.size(),
                                 .offset = home.offset + row * stride + bytes.begin,
                                 .stride = stride,
                                 .address = address + (row - rows.begin) * pitch,
                                 .pitch = pitch};
    std::vector<Access> accesses{
        {.writes = !stores, .bytes = Interval::of(transfer.address, (count - 1) * pitch + bytes.size())}};
    if (home.region >= isa::Region::kOutputs) {
      accesses.push_back({.space = home.region == isa::Region::kOutputs ? Space::kOutputs : Space::kScratch,
                          .writes = stores,
                          .bytes = Interval::of(transfer.offset, (count - 1) * stride + bytes.size()),
                          .origin = home.offset,
                          .period = stride,
                          .lanes = bytes});
    }
    assembler.add(opcode, transfer, std::move(accesses));
  }
}

LayerWriter::LayerWriter(const Network& network, const Layer& layer, bool sliced, int64_t buffer, Assembler& assembler)
    : network_(network),
      profile_(*network.profile),
      layer_(layer),
      sliced_(sliced && layer.mapping.fold == 1),
      buffer_(buffer),
      assembler_(assembler) {
  table_ = assembler.add_constants(layer.table).begin;
  if (layer.on_matrix()) pieces_ = cut_into_pieces(profile_, layer, sliced_);
  for (Piece& piece : pieces_) {
    piece.constants =
        assembler.add_constants(piece_bytes(profile_, layer, piece),
                                [&network, &layer, piece](uint8_t* to) { pack_piece(network, layer, piece, to); });
  }
  if (layer.kind == Kind::kDepthwise) {
    const auto pack = [&network, &layer](uint8_t* to) { pack_depthwise(network, layer, to); };
    assembler.set_node(layer.node);
    assembler.load_constants(assembler.add_constants(layer.mapping.buffer_bytes, pack), buffer);
  }
}

// An instruction stays within one image and one divisor of an average, and its inputs are evenly spaced.
std::vector<Outputs> LayerWriter::cut_axis(Interval outputs, Axis Source::* axis, int64_t fold) const {
  const Axis& first = layer_.sources.front().*axis;
  const int64_t repeat = (layer_.sources.back().*axis).repeat;
  const auto divisor = [&](int64_t i) { return first.divisor(i % first.output, layer_.count_padding); };
  std::vector<Outputs> runs;
  for (int64_t begin = outputs.begin, end = 0; begin < outputs.end; begin = end) {
    const int64_t position = begin % first.output;
    end = std::min({outputs.end, begin - position + first.output, begin + kMaxCount / first.stride * fold});
    if (first.sampling) {
      add_sampled_runs(*first.sampling, begin - position, {begin, end}, runs);
      std::erase_if(runs, [&](const Outputs& run) { return run.first % fold != 0; });
      continue;
    }
    if (repeat > 1) end = std::min(end, begin - position % repeat + repeat);
    for (int64_t next = begin + 1; layer_.kind == Kind::kAverage && next < end; ++next) {
      if (divisor(next) != divisor(begin)) end = next;
    }
    runs.push_back({begin, (end - begin) / fold, fold});
  }
  return runs;
}

void LayerWriter::write(Interval rows, Interval columns, std::span<const OnChip> sources, const OnChip& result) {
  assembler_.set_node(layer_.node);
  for (const Outputs& y : cut_axis(rows, &Source::y, 1)) {
    for (const Outputs& x : cut_axis(columns, &Source::x, layer_.mapping.fold)) {
      const Patch patch{y, x, sources, &result};
      if (layer_.on_matrix()) {
        write_matrix(patch);
        continue;
      }
      int64_t channel = 0;
      for (size_t source = 0; source < (layer_.kind == Kind::kCopy ? sources.size() : 1); ++source) {
        write_vector(patch, source, channel);
        channel += layer_.sources[source].channels.size();
      }
    }
  }
}

// All but the blocks and the arithmetic. The window starts `tap_y` taps down and `column` bytes to the right, and the
// instruction writes `channels` of each folded pixel. Adds the access of that write.
isa::Compute LayerWriter::address(const Patch& patch, size_t index, int64_t tap_y, int64_t column, Interval channels,
                                  std::vector<Access>& accesses) const {
  const Source& source = layer_.sources[index];
  const OnChip& from = patch.sources[index];
  const OnChip& to = *patch.result;
  const int64_t down = tap_y * source.y.dilation;
  const int64_t row_step = input_step(source.y, patch.y);
  // Rows are counted from the instruction's first, so that they fit their fields in an image of any height.
  const int64_t row = source.y.start(patch.y.first) + down;
  const int64_t rows = std::clamp<int64_t>(source.y.input - std::max<int64_t>(row, 0), 0, 2 * kMaxCount);

  isa::Compute compute;
  compute.loops = {.height = patch.y.count,
                   .width = patch.x.count,
                   .taps_y = source.y.kernel,
                   .taps_x = source.x.kernel,
                   .chunks = 1,
                   .tile_pixels = 1};
  compute.source = from.view(input_row(source.y, patch.y.first) + down, row_step, 0);
  compute.source.x_step = input_step(source.x, patch.x) * from.pixel_bytes;
  compute.window = {.tap_y_step = from.view(0, source.y.dilation, 0).y_step,
                    .tap_x_step = source.x.dilation * from.pixel_bytes,
                    .row = std::min<int64_t>(row, 0),
                    .row_step = row_step,
                    .tap_row_step = source.y.dilation,
                    .rows = rows,
                    .column = (source.x.start(patch.x.first) - from.columns.begin) * from.pixel_bytes + column,
                    .row_bytes = from.columns.size() * from.pixel_bytes,
                    .padding = layer_.padding};
  compute.destination =
      to.view(patch.y.first, patch.y.step, (patch.x.first - to.columns.begin) * to.pixel_bytes + channels.begin);
  compute.destination.x_step = patch.x.count > 1 ? patch.x.step * to.pixel_bytes : 0;
  to.touch(patch.y.span(),
           layer_.mapping.fold == 1 && channels.end <= to.pixel_bytes ? channels : Interval{0, to.pixel_bytes}, true,
           accesses);
  return compute;
}

isa::Finish LayerWriter::finish(std::vector<Access>& accesses) {
  isa::Finish finish{.zero_point = layer_.range.zero_point, .min = layer_.range.min, .max = layer_.range.max};
  if (layer_.table.empty()) return finish;
  const isa::Memory memory = layer_.on_matrix() ? isa::Memory::kMatrixTables : isa::Memory::kVectorTables;
  finish.use_table = true;
  finish.table_slot = assembler_.fetch_table(memory, table_, accesses);
  return finish;
}

void LayerWriter::write_matrix(const Patch& patch) {
  for (auto first = pieces_.begin(); first != pieces_.end();) {
    const auto end = std::find_if(first, pieces_.end(), [](const Piece& piece) { return !piece.hold; }) + 1;
    // The pieces of one block pass their sums on in the accumulators, which hold one tile.
    const int64_t x_parts = first->hold ? ceil_div<int64_t>(patch.x.count, isa::kMaxTilePixels) : 1;
    const int64_t y_parts =
        first->hold ? ceil_div(patch.y.count, isa::kMaxTilePixels / ceil_div(patch.x.count, x_parts)) : 1;
    for (int64_t tile = 0; tile < y_parts * x_parts; ++tile) {
      const Patch part{part_of(patch.y, tile / x_parts, y_parts), part_of(patch.x, tile % x_parts, x_parts),
                       patch.sources, patch.result};
      std::for_each(first, end, [&](const Piece& piece) { write_piece(part, piece); });
    }
    first = end;
  }
}

void LayerWriter::write_piece(const Patch& patch, const Piece& piece) {
  const Source& source = layer_.sources[0];
  const std::span blocks = std::span(layer_.mapping.blocks).subspan(piece.blocks.begin, piece.blocks.size());
  const Interval channels{blocks.front().channels.begin, blocks.back().channels.end};
  const int64_t column = blocks[0].column + piece.chunks.begin * profile_.inputs +
                         piece.taps_x.begin * source.x.dilation * patch.sources[0].pixel_bytes;
  std::vector<Access> accesses;
  isa::Compute compute = address(patch, 0, piece.taps_y.begin, column, channels, accesses);
  if (piece.hold) accesses.clear();
  set_blocks(compute, channels.size(), 2 * profile_.outputs);
  compute.source.block_step = blocks.size() > 1 ? blocks[1].column - blocks[0].column : 0;

  isa::Loops& loops = compute.loops;
  const int64_t pixels = loops.height * loops.width;
  const int64_t tiles = ceil_div<int64_t>(pixels, isa::kMaxTilePixels);
  loops.tile_pixels = std::min(pixels, round_up<int64_t>(ceil_div(pixels, tiles), 2));
  loops.taps_y = piece.taps_y.size();
  loops.taps_x = piece.taps_x.size();
  loops.chunks = piece.chunks.size();
  loops.resume = piece.resume;
  loops.hold = piece.hold;
  compute.constants = assembler_.fetch_weights(piece.constants, accesses);
  compute.finish = finish(accesses);
  patch.sources[0].touch(source.y.reads(patch.y.span()), source.channels, false, accesses);
  assembler_.add(isa::Opcode::kMatrix, compute, std::move(accesses));
}

// For the output at (y, x), and the others of its patch.
isa::Vector LayerWriter::vector_arithmetic(int64_t y, int64_t x) const {
  const Source& source = layer_.sources[0];
  isa::Vector vector{.mode = mode_of(layer_.kind),
                     .weight = layer_.weight,
                     .second_weight = layer_.second_weight,
                     .uniform = layer_.uniform};
  if (layer_.blends) {
    vector.second_weight = source.y.sample(y).weight + source.x.sample(x).weight;
    vector.weight = (1 << kBlendShift) - vector.second_weight;
  }
  if (layer_.kind == Kind::kAverage) {
    const int64_t divisor =
        source.y.divisor(y % source.y.output, layer_.count_padding) * source.x.divisor(x, layer_.count_padding);
    const Rescale whole{static_cast<int32_t>(layer_.uniform.multiplier), static_cast<int32_t>(layer_.uniform.shift)};
    const Rescale mean = divide(whole, std::max<int64_t>(divisor, 1));
    vector.uniform.multiplier = mean.multiplier;
    vector.uniform.shift = mean.shift;
  }
  return vector;
}

void LayerWriter::write_vector(const Patch& whole, size_t index, int64_t result_channel) {
  const Mapping& mapping = layer_.mapping;
  const Source& source = layer_.sources[index];
  const int64_t block_cycles =
      whole.y.count * whole.x.count * std::max<int64_t>(layer_.taps(), mapping.lanes / profile_.outputs);
  const int64_t slice = ceil_div(kMinSliceCycles, block_cycles) * mapping.lanes;
  const bool sliced = sliced_ && slice < source.channels.size();
  const int64_t fold = mapping.flat && !sliced ? whole.x.count : mapping.fold;
  Patch patch = whole;
  if (fold != mapping.fold) patch.x.count = 1;

  const int64_t total = fold * source.channels.size();
  const int64_t sampled = source.y.sample(patch.y.first).channel + source.x.sample(patch.x.first).channel;
  isa::Vector vector = vector_arithmetic(patch.y.first, patch.x.first);
  for (int64_t first = 0; first < total; first += sliced ? slice : total) {
    const int64_t count = sliced ? std::min(slice, total - first) : total;
    std::vector<Access> accesses;
    const auto read = [&](size_t operand) {
      const Source& from = layer_.sources[operand];
      const Interval channels =
          Interval::of(from.channels.begin + sampled + first, sliced || from.x.sampling ? count : from.channels.size());
      patch.sources[operand].touch(from.y.reads(patch.y.span()), channels, false, accesses);
    };
    vector.compute = address(patch, index, 0, source.channels.begin + sampled + first,
                             Interval::of(result_channel + first, count), accesses);
    set_blocks(vector.compute, count, mapping.lanes);
    vector.compute.source.block_step = mapping.lanes;
    vector.compute.finish = finish(accesses);
    read(index);
    if (layer_.kind == Kind::kDepthwise) {
      vector.compute.constants = buffer_ + first / mapping.lanes * depthwise_block_bytes(profile_, layer_);
      accesses.push_back({.bytes = Interval::of(buffer_, mapping.buffer_bytes)});
    }
    if (layer_.kind == Kind::kAdd || layer_.kind == Kind::kMultiply) {
      const Source& second = layer_.sources[1];
      const OnChip& from = patch.sources[1];
      const int64_t pixel = second.x.start(patch.x.first) - from.columns.begin;
      vector.second = from.view(input_row(second.y, patch.y.first), input_step(second.y, patch.y),
                                pixel * from.pixel_bytes + second.channels.begin + first);
      vector.second.x_step = input_step(second.x, patch.x) * from.pixel_bytes;
      vector.second.block_step = mapping.lanes;
      read(1);
    }
    assembler_.add(isa::Opcode::kVector, vector, std::move(accesses));
  }
}

// The accumulators hold one block of channels, so the image passes once for each block, through two buffers in turn.
void LayerWriter::write_streamed() {
  assembler_.set_node(layer_.node);
  if (layer_.routine.write) {
    layer_.routine.write(network_, layer_, buffer_, assembler_);
    return;
  }
  const Source& source = layer_.sources[0];
  const Plane& result = network_.planes[layer_.result];
  const int64_t lanes = profile_.vector_lanes;
  const int64_t pixels = layer_.taps();
  const int64_t buffer_pixels = (layer_.mapping.buffer_bytes / lanes - 1) / 2;
  const int64_t sums = buffer_ + 2 * buffer_pixels * lanes;
  const int64_t pixel_bytes = network_.planes[source.plane].channels;
  int64_t loads = 0;
  for (int64_t image = 0; image < result.rows; ++image) {
    for (int64_t first = 0; first < result.channels; first += lanes) {
      const int64_t count = std::min(lanes, result.channels - first);
      // Pixels that lie as close on chip as in DDR come in long bursts.
      const bool packs = count % profile_.granule_bytes == 0 || count <= lanes - profile_.granule_bytes;
      const int64_t pitch = packs ? count : lanes;
      for (int64_t pixel = 0; pixel < pixels; pixel += buffer_pixels) {
        const int64_t taps = std::min(buffer_pixels, pixels - pixel);
        const int64_t address = buffer_ + loads++ % 2 * buffer_pixels * lanes;
        write_transfer(network_, isa::Opcode::kLoad, source.plane, pixel_bytes,
                       Interval::of(image * pixels + pixel, taps), Interval::of(source.channels.begin + first, count),
                       address, pitch, assembler_);
        std::vector<Access> accesses{{.bytes = Interval::of(address, taps * lanes)}};
        isa::Vector vector = vector_arithmetic(0, 0);
        isa::Compute& compute = vector.compute;
        compute.loops = {.height = 1,
                         .width = 1,
                         .taps_y = 1,
                         .taps_x = taps,
                         .chunks = 1,
                         .tile_pixels = 1,
                         .resume = pixel > 0,
                         .hold = pixel + taps < pixels};
        set_blocks(compute, count, lanes);
        compute.source.base = address;
        compute.window = {.tap_x_step = pitch, .rows = 1, .row_bytes = taps * lanes};
        compute.destination.base = sums;
        compute.finish = finish(accesses);
        if (!compute.loops.hold) accesses.push_back({.writes = true, .bytes = Interval::of(sums, count)});
        assembler_.add(isa::Opcode::kVector, vector, std::move(accesses));
      }
      write_transfer(network_, isa::Opcode::kStore, layer_.result, result.channels, Interval::of(image, 1),
                     Interval::of(first, count), sums, lanes, assembler_);
    }
  }
}

}  // namespace avocet::fpga
