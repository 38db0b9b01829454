#include "proto/wire.h"

#include <boost/locale/encoding_utf.hpp>

#include "proto/avocet.pb.h"

namespace avocet::proto {
namespace {

template <typename Found, typename Message>
void write_class(const Found& found, Message& message) {
  message.set_index(found.index);
  message.set_label(valid_text(found.label));
  message.set_score(found.score);
}

void write_detection(const vision::Detection& detection, v1::Detection& message) {
  write_class(detection, message);
  v1::Box& box = *message.mutable_box();
  box.set_x1(detection.box.x1);
  box.set_y1(detection.box.y1);
  box.set_x2(detection.box.x2);
  box.set_y2(detection.box.y2);
  for (const vision::Point& point : detection.keypoints) {
    v1::Point& keypoint = *message.add_keypoints();
    keypoint.set_x(point.x);
    keypoint.set_y(point.y);
  }
}

vision::Detection read_detection(const v1::Detection& message) {
  const v1::Box& box = message.box();
  vision::Detection detection{.index = message.index(),
                              .label = message.label(),
                              .score = message.score(),
                              .box = {box.x1(), box.y1(), box.x2(), box.y2()}};
  for (const v1::Point& point : message.keypoints()) detection.keypoints.push_back({point.x(), point.y()});
  return detection;
}

void write_output(const vision::NamedTensor& output, v1::RawOutput& message) {
  const Tensor& tensor = output.tensor;
  message.set_name(valid_text(output.name));
  message.set_type(name_of(tensor.dtype()));
  message.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  message.set_elements(tensor.bytes().data(), tensor.bytes().size());
}

vision::NamedTensor read_output(const v1::RawOutput& message) {
  TensorType type{.dtype = parse_enum<DType>(message.type()),
                  .shape = Shape(message.shape().begin(), message.shape().end())};
  const std::string& elements = message.elements();
  return {message.name(), Tensor(std::move(type), Bytes::copy_of(elements.data(), elements.size()))};
}

}  // namespace

void write_result(const vision::ImageResult& result, v1::ImageResult& message) {
  message.set_task(name_of(result.task));
  message.set_width(result.size.width);
  message.set_height(result.size.height);
  for (const vision::Class& each : result.classes) write_class(each, *message.add_classes());
  for (const vision::Detection& each : result.detections) write_detection(each, *message.add_detections());
  message.mutable_embedding()->Add(result.embedding.begin(), result.embedding.end());
  for (const vision::NamedTensor& each : result.outputs) write_output(each, *message.add_outputs());
  message.set_fpga_cycles(result.fpga_cycles);
  message.set_fault(valid_text(result.fault));
}

vision::ImageResult read_result(const v1::ImageResult& message) {
  vision::ImageResult result{.task = parse_enum<Task>(message.task()),
                             .size = {message.width(), message.height()},
                             .fpga_cycles = message.fpga_cycles(),
                             .fault = message.fault()};
  for (const v1::Class& each : message.classes()) result.classes.push_back({each.index(), each.label(), each.score()});
  for (const v1::Detection& each : message.detections()) result.detections.push_back(read_detection(each));
  result.embedding.assign(message.embedding().begin(), message.embedding().end());
  for (const v1::RawOutput& each : message.outputs()) result.outputs.push_back(read_output(each));
  return result;
}

std::string valid_text(const std::string& text) { return boost::locale::conv::utf_to_utf<char>(text); }

}  // namespace avocet::proto
