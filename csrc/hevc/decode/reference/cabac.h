// The arithmetic decoder, a bit at a time, as H.265 describes it in 9.3.
#pragma once

#include <vector>

#include "hevc/decode/slice.h"
#include "hevc/standard.h"

namespace filmstrip::hevc::reference {

using Context = ContextState;

// 9.3.2.2.
template <size_t kCount>
std::vector<Context> initial_contexts(const uint8_t (&values)[kCount], int qp) {
  std::vector<Context> contexts;
  for (const int value : values) contexts.push_back(initial_state(value, qp));
  return contexts;
}

// Past the end of the slice it reads zeros.
class Cabac {
 public:
  explicit Cabac(const Slice& slice) : slice_(slice) {
    for (int i = 0; i < 9; ++i) shift_in_bit();
  }

  bool overran() const { return position_ > 8 * size_t{slice_.size()}; }

  // 9.3.4.3.2.
  bool decision(Context& context) {
    const int lps_range = kLpsRanges[context.state][(range_ >> 6) & 3];
    bool bin = context.most_probable;
    range_ -= lps_range;
    if (offset_ >= range_) {
      bin = !bin;
      offset_ -= range_;
      range_ = lps_range;
      if (context.state == 0) context.most_probable = bin;
      context.state = kStateAfterLps[context.state];
    } else {
      context.state = std::min(context.state + 1, kLastAdaptiveState);
    }
    renormalise();
    return bin;
  }

  // 9.3.4.3.4.
  bool bypass() {
    shift_in_bit();
    if (offset_ < range_) return false;
    offset_ -= range_;
    return true;
  }

  int bypass(int count) {
    int value = 0;
    while (count-- > 0) value = value << 1 | bypass();
    return value;
  }

  // 9.3.4.3.5.
  bool terminate() {
    range_ -= 2;
    if (offset_ >= range_) return true;
    renormalise();
    return false;
  }

 private:
  void renormalise() {
    for (; range_ < 256; range_ <<= 1) shift_in_bit();
  }

  void shift_in_bit() {
    const int byte = position_ / 8 < slice_.size() ? slice_.data[position_ / 8] : 0;
    offset_ = offset_ << 1 | (byte >> (7 - position_++ % 8) & 1);
  }

  const Slice& slice_;
  size_t position_ = 0;
  int range_ = 510, offset_ = 0;
};

}  // namespace filmstrip::hevc::reference
