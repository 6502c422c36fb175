// Annex B's byte stream, and section 7.3.2.2 up to the conformance window.
#include "libnvcuvid/syntax.h"

#include <algorithm>

#include "libcuda/state.h"

namespace standin {
namespace {

class Bits {
 public:
  explicit Bits(const Bytes& escaped) {
    int zeros = 0;
    for (const uint8_t byte : escaped) {
      if (zeros < 2 || byte != 3) bytes_.push_back(byte);
      zeros = byte == 0 ? zeros + 1 : 0;
    }
  }

  void skip(int count) { position_ += count; }

  int fixed(int count) {
    require(position_ + count <= 8 * bytes_.size(), "is given a truncated sequence header");
    int value = 0;
    for (; count--; ++position_)
      value = value << 1 | (bytes_[position_ / 8] >> (7 - position_ % 8) & 1);
    return value;
  }

  int golomb() {
    int zeros = 0;
    while (zeros < 30 && !fixed(1)) ++zeros;
    return (1 << zeros) - 1 + fixed(zeros);
  }

 private:
  Bytes bytes_;
  size_t position_ = 0;
};

}  // namespace

std::vector<Unit> split_units(const uint8_t* data, size_t bytes) {
  constexpr uint8_t kStart[] = {0, 0, 1};
  const uint8_t* const end = data + bytes;
  std::vector<Unit> units;
  for (const uint8_t* at = std::search(data, end, kStart, kStart + 3); at != end;) {
    const uint8_t* next = std::search(at + 3, end, kStart, kStart + 3);
    Bytes unit(at + 3, next);
    while (!unit.empty() && unit.back() == 0) unit.pop_back();
    if (unit.size() > 2) units.push_back({std::move(unit)});
    at = next;
  }
  return units;
}

Sequence read_sequence(const Unit& unit) {
  Bits bits(unit.bytes);
  Sequence sequence{};
  bits.skip(16 + 4);  // the unit's header and the video parameter set's id
  require(bits.fixed(3) == 0, "is given temporal layers");
  bits.skip(1 + 3);  // nesting, profile space and tier
  sequence.profile = bits.fixed(5);
  bits.skip(32 + 48 + 8);  // compatibility, constraints and level
  bits.golomb();           // this set's id
  sequence.chroma_format = bits.golomb();
  if (sequence.chroma_format == 3) bits.skip(1);
  sequence.width = bits.golomb();
  sequence.height = bits.golomb();
  sequence.cropped = bits.fixed(1);
  return sequence;
}

}  // namespace standin
