// Reads and writes the bits of H.265 NAL units, minding emulation prevention (H.265, 7.4.2).
#pragma once

#include <algorithm>

#include "base/errors.h"
#include "base/span.h"

namespace filmstrip::hevc {

constexpr uint8_t kEscape = 3;  // follows two zero bytes, so that they cannot open a start code

// Throws FormatError rather than read past the end.
class BitReader {
 public:
  explicit BitReader(ByteSpan nal) : nal_(nal) {}

  bool flag() {
    if (bits_left_ == 0) load();
    return (byte_ >> --bits_left_) & 1;
  }

  uint32_t bits(int count) {
    uint32_t value = 0;
    while (count-- > 0) value = value << 1 | flag();
    return value;
  }

  // An Exp-Golomb code. Signed ones have the same length, so this skips them too.
  uint32_t golomb() {
    int zeros = 0;
    while (!flag()) {
      if (++zeros > 31) throw FormatError("an H.265 header holds a number that is too long");
    }
    return (1u << zeros) - 1 + bits(zeros);
  }

  int signed_golomb(int low, int high) {
    const int64_t code = golomb(), value = code % 2 ? (code + 1) / 2 : -code / 2;
    if (value < low || value > high)
      throw FormatError("an H.265 header holds a number out of range");
    return static_cast<int>(value);
  }

  // Whether only the stop bit and its padding are left. The unit must not end in a zero byte.
  bool at_stop_bit() {
    if (bits_left_ == 0) load();
    return position_ == nal_.size() && (byte_ & ((1 << bits_left_) - 1)) == 1 << (bits_left_ - 1);
  }

  // Reads a one and then zeros to the end of the byte. Gives what follows, still escaped.
  ByteSpan align() {
    if (!flag() || bits(bits_left_) != 0)
      throw FormatError("an H.265 header does not end properly");
    return nal_.from(position_);
  }

 private:
  void load() {
    if (zeros_ >= 2 && position_ < nal_.size() && nal_[position_] == kEscape) {
      ++position_;
      zeros_ = 0;
    }
    if (position_ >= nal_.size()) throw FormatError("an H.265 header is cut short");
    byte_ = nal_[position_++];
    zeros_ = byte_ == 0 ? zeros_ + 1 : 0;
    bits_left_ = 8;
  }

  ByteSpan nal_;
  size_t position_ = 0, zeros_ = 0;
  int byte_ = 0, bits_left_ = 0;
};

enum NalType { kIdrWithLeading = 19, kIdr = 20, kVps = 32, kSps = 33, kPps = 34 };

constexpr size_t kStartCodeBytes = 4;
inline void append_start_code(Bytes& stream) {
  stream.resize(stream.size() + kStartCodeBytes);
  stream.back() = 1;
}

// Appends one NAL unit to an Annex B stream.
class BitWriter {
 public:
  BitWriter(Bytes& stream, NalType type) : stream_(stream) {
    append_start_code(stream);
    bits(type << 9 | 1, 16);  // layer 0, temporal sub-layer 0
  }

  void flag(bool bit) {
    byte_ = byte_ << 1 | bit;
    if (++bits_used_ < 8) return;
    if (zeros_ >= 2 && byte_ <= kEscape) {
      stream_.push_back(kEscape);
      zeros_ = 0;
    }
    stream_.push_back(byte_);
    zeros_ = byte_ == 0 ? zeros_ + 1 : 0;
    byte_ = bits_used_ = 0;
  }

  void bits(uint64_t value, int count) {
    while (count-- > 0) flag((value >> count) & 1);
  }

  void golomb(uint32_t value) {
    const uint64_t code = uint64_t{value} + 1;
    const int zeros = 63 - __builtin_clzll(code);
    bits(code, 2 * zeros + 1);
  }

  void signed_golomb(int value) { golomb(value > 0 ? 2 * value - 1 : -2 * value); }

  // The last byte is never zero, so escaped data can follow it unchanged.
  void align() {
    flag(true);
    while (bits_used_ != 0) flag(false);
  }

 private:
  Bytes& stream_;
  int byte_ = 0, bits_used_ = 0, zeros_ = 0;
};

inline int read_nal_type(BitReader& reader) { return reader.bits(16) >> 9; }

}  // namespace filmstrip::hevc
