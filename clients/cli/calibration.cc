#include "clients/cli/calibration.h"

#include <algorithm>

#include "base/files.h"
#include "clients/cli/inputs.h"
#include "vision/video_source.h"

namespace avocet::cli {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

// Frames cannot be read twice, so their tensors are kept in memory.
constexpr size_t kMaxFrames = 64;
constexpr std::chrono::milliseconds kLiveFrameInterval(250);

template <typename T>
std::vector<T> spread(std::vector<T> all, size_t most) {
  if (all.size() <= most) return all;
  std::vector<T> chosen;
  chosen.reserve(most);
  for (size_t i = 0; i < most; ++i) chosen.push_back(std::move(all[i * all.size() / most]));
  return chosen;
}

bool is_npz(const fs::path& path) { return ::strcasecmp(path.extension().c_str(), ".npz") == 0; }

// By its content, since names cannot be trusted.
bool is_photo(const fs::path& path) {
  try {
    return vision::has_image_signature(map_file(path));
  } catch (const Error& error) {
    print_note(fmt::format("skipped: {}", error.what()));
    return false;
  }
}

// Sorted, so that the model does not depend on the file system. Hidden files and folders hold thumbnails and the like.
Paths files_under(const fs::path& folder) {
  Paths files;
  std::error_code ignored;
  for (auto it = fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied);
       it != fs::end(it); ++it) {
    if (it->path().filename().string().starts_with('.')) {
      it.disable_recursion_pending();
    } else if (it->is_regular_file(ignored)) {
      files.push_back(it->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

converter::Samples photo_samples(const Model& model, const Paths& photos, Progress& progress) {
  vision::Preprocessor preprocessor = preprocessor_of(model);
  Paths readable;
  for (size_t i = 0; i < photos.size(); ++i) {
    progress.show("reading photos", static_cast<int64_t>(i), std::ssize(photos));
    try {
      vision::read_image(photos[i], [](vision::Size size) { return size.width; });
      readable.push_back(photos[i]);
    } catch (const InvalidInput& error) {
      print_note(fmt::format("skipped {}", error.what()));
    }
  }
  require(!readable.empty(), "none of the calibration photos can be read");
  return {readable.size(), [preprocessor = std::move(preprocessor), readable](size_t index) {
            return image_inputs(preprocessor, readable[index]);
          }};
}

// How many samples are stacked along the first axis of every array.
int64_t stacked_samples(const Graph& graph, const std::vector<Tensor>& arrays) {
  std::optional<int64_t> count;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Shape& wanted = graph.type(graph.inputs[i].value).shape;
    const Shape& held = arrays[i].shape();
    if (wanted.empty() || held.size() != wanted.size()) return 1;
    // An open first axis is surely a batch only in an image.
    const int64_t each = wanted[0] == kOpen && wanted.size() == 4 ? 1 : wanted[0];
    if (each <= 0 || held[0] == 0 || held[0] % each != 0 || count.value_or(held[0] / each) != held[0] / each) return 1;
    count = held[0] / each;
  }
  return count.value_or(1);
}

std::vector<Tensor> unstack(std::vector<Tensor> arrays, int64_t index, int64_t count) {
  if (count == 1) return arrays;
  for (Tensor& array : arrays) {
    TensorType type = array.type();
    type.shape[0] /= count;
    array = Tensor(type, array.bytes().slice(index * type.byte_size(), type.byte_size()));
  }
  return arrays;
}

converter::Samples array_samples(const Graph& graph, const Paths& files, size_t most, Progress& progress) {
  struct Place {
    size_t file;
    int64_t index;
    int64_t count;
  };
  std::vector<Place> places;
  for (size_t file = 0; file < files.size(); ++file) {
    progress.show("reading tensors", static_cast<int64_t>(file), std::ssize(files));
    const std::vector<Tensor> arrays = npz_inputs(graph, files[file]);
    const int64_t count = stacked_samples(graph, arrays);
    const std::vector<Tensor> first = unstack(arrays, 0, count);
    for (size_t i = 0; i < first.size(); ++i) {
      const TensorType& wanted = graph.type(graph.inputs[i].value);
      require(first[i].dtype() == wanted.dtype && compatible(first[i].shape(), wanted.shape),
              "{}: {} is {}, but the model takes {}", files[file].string(), quote(graph.inputs[i].name),
              to_string(arrays[i].type()), to_string(wanted));
    }
    for (int64_t index = 0; index < count; ++index) places.push_back({file, index, count});
  }
  places = spread(std::move(places), most);
  return {places.size(),
          [&graph, files, places, open = files.size(), arrays = std::vector<Tensor>()](size_t i) mutable {
            const Place& place = places[i];
            if (open != place.file) arrays = npz_inputs(graph, files[place.file]);
            open = place.file;
            return unstack(arrays, place.index, place.count);
          }};
}

converter::Samples video_samples(const Model& model, const std::string& source, size_t most, Progress& progress) {
  const vision::Preprocessor preprocessor = preprocessor_of(model);
  vision::VideoSource video(source);
  const auto wanted = static_cast<int64_t>(std::min(most, kMaxFrames));
  const bool is_live = video.kind() != vision::SourceKind::kFile;
  // A file that does not say how long it is gives a frame a second or so.
  constexpr int64_t kUsualRate = 25;
  const int64_t length = video.frame_count() != 0 ? video.frame_count() : wanted * kUsualRate;
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::vector<Tensor>> frames;
  for (int64_t number = 0; std::ssize(frames) < wanted && video.advance(); ++number) {
    const int64_t taken = std::ssize(frames);
    const bool is_due = is_live ? std::chrono::steady_clock::now() >= start + taken * kLiveFrameInterval
                                : number >= taken * length / wanted;
    if (is_due) frames.push_back(preprocessor.inputs(video.image()));
    progress.show("reading frames", taken, wanted);
  }
  require(!frames.empty(), "{} has no frames", quote(vision::redact(source)));
  const size_t count = frames.size();
  return {count, [frames = std::move(frames)](size_t index) { return frames[index]; }};
}

}  // namespace

converter::Samples calibration_samples(const Model& model, const std::string& source, size_t most, Progress& progress) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(source, ignored);
  if (!is_folder && !fs::is_regular_file(source, ignored)) {
    require(vision::source_kind(source) != vision::SourceKind::kFile, "--calibrate: there is no folder or file {}",
            quote(vision::redact(source)));
    return video_samples(model, source, most, progress);
  }
  progress.show("looking for samples");
  Paths arrays;
  Paths photos;
  for (const fs::path& file : is_folder ? files_under(source) : Paths{source}) {
    if (is_npz(file)) {
      arrays.push_back(file);
    } else if (is_photo(file)) {
      photos.push_back(file);
    }
  }
  // Where a folder has both, the fewer are the strays.
  if (photos.size() > arrays.size()) return photo_samples(model, spread(std::move(photos), most), progress);
  if (!arrays.empty()) return array_samples(model.graph, spread(std::move(arrays), most), most, progress);
  if (!is_folder) return video_samples(model, fs::absolute(source), most, progress);
  throw Error(fmt::format("there are no photos or .npz files in {}", source),
              "--calibrate takes a folder with some 100 photos like those that the model will see, or a video");
}

}  // namespace avocet::cli
