// What the daemon and its clients share beyond the generated messages.
#pragma once

#include "vision/result.h"

namespace avocet::v1 {
class ImageResult;
}

namespace avocet::proto {

// The trailing metadata key that marks an error as the daemon's own, and not one of the connection.
inline constexpr const char* kRefusalKey = "avocet-refusal";

void write_result(const vision::ImageResult& result, v1::ImageResult& message);
vision::ImageResult read_result(const v1::ImageResult& message);

// Without the bytes that are not UTF-8. One of them in a string field would make the whole message unreadable.
std::string valid_text(const std::string& text);

}  // namespace avocet::proto
