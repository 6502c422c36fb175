// As much of H.265's syntax as the parser needs: NAL units, and the size in a sequence header.
#pragma once

#include <cstdint>
#include <vector>

namespace standin {

using Bytes = std::vector<uint8_t>;

// One NAL unit, without its start code.
struct Unit {
  Bytes bytes;

  int type() const { return bytes[0] >> 1 & 63; }
  bool is_slice() const { return type() < 32; }
  bool starts_picture() const { return is_slice() && bytes[2] & 0x80; }
};

constexpr int kVideoParameters = 32, kSequenceParameters = 33, kPictureParameters = 34;

struct Sequence {
  int profile, chroma_format, width, height;
  bool cropped;
};

std::vector<Unit> split_units(const uint8_t* data, size_t bytes);
Sequence read_sequence(const Unit& unit);

}  // namespace standin
