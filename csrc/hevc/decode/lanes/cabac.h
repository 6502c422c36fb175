// The arithmetic decoders of several tiles, one in each lane.
//
// Below each lane's offset lie the next 22 bits of its stream, and four more words of it wait in a
// queue. Bins use those 22 up, so the caller must `refill` after at most four decisions, or before
// bypass bins that reach further.
#pragma once

#include "hevc/decode/lanes/states.h"
#include "hevc/decode/scalar/cabac.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// Each lane's slice, and its decoder's state while no LaneCabac has it.
struct Streams {
  // A lane without a tile reads from nothing, and must be left out of every bin.
  void clear(int lane) {
    static constexpr uint8_t kNothing[Slice::kPadding] = {};
    slices[lane] = nullptr, data[lane] = kNothing, sizes[lane] = 0;
    set_state(lane, {510, 0, 0});
  }

  void open(int lane, const Slice& slice) {
    slices[lane] = &slice, data[lane] = slice.data.data(), sizes[lane] = slice.size();
    set_state(lane, first_state(slice));
  }

  FILMSTRIP_INLINE CabacState state(int lane) const {
    return {ranges[lane], offsets[lane], positions[lane]};
  }
  FILMSTRIP_INLINE void set_state(int lane, CabacState state) {
    ranges[lane] = state.range, offsets[lane] = state.offset, positions[lane] = state.position;
  }

  Wide ranges, offsets, positions, sizes;
  const uint8_t* data[kTiles];
  const Slice* slices[kTiles];
};

constexpr uint32_t kBypassBins = 13;  // at once: any more would not be exact in a float

// Bypass bins leave the range as it is, so one division serves all that come together.
FILMSTRIP_INLINE Floats reciprocal_of(Lanes range) {
  return 1 / to_floats(Ints(range >> kLanePoint));
}

// The added half keeps rounding errors from crossing an integer.
FILMSTRIP_INLINE Lanes bypass_bins(Lanes value, Floats reciprocal) {
  const Floats dividend = to_floats(Ints(value >> (kLanePoint - kBypassBins)));
  return Lanes(truncate(multiply_add(dividend, reciprocal, reciprocal / 2)));
}

FILMSTRIP_INLINE Lanes product_of_words(Lanes a, Lanes b) {
  return Lanes(UnsignedWords(a) * UnsignedWords(b));
}

FILMSTRIP_FOR_PAIRS(reciprocal_of)
FILMSTRIP_FOR_PAIRS(bypass_bins)
FILMSTRIP_FOR_PAIRS(product_of_words)

class LaneCabac {
 public:
  FILMSTRIP_INLINE explicit LaneCabac(Streams& streams) : streams_(streams) { resume(); }

  FILMSTRIP_INLINE void resume() {
    range_ = streams_.ranges << kLanePoint;
    value_ = streams_.offsets << kLanePoint;
    load_queue(streams_.positions);
    used_ = wide(kLanePoint);
    take_from_queue();
  }

  FILMSTRIP_INLINE void suspend() {
    refill();
    store(&streams_.ranges, range_ >> kLanePoint);
    store(&streams_.offsets, value_ >> kLanePoint);
    store(&streams_.positions, queue_start_ + dequeued_ - kLanePoint);
  }

  FILMSTRIP_INLINE void refill() {
    if (__builtin_expect(any(less(128, dequeued_ + used_)), false))
      load_queue(queue_start_ + dequeued_);
    take_from_queue();
  }

  // A bin in each active lane, under the context at bit `place` of `group`. Gives those that are 1.
  FILMSTRIP_INLINE WideMask decision(WideMask active, Wide& group, Wide place) {
    Wide change;
    const WideMask ones = decide(active, shift_right(group, place), change);
    group ^= shift_left(change, place);
    return ones;
  }

  // The same, where places from 32 up are in a second group.
  FILMSTRIP_INLINE WideMask decision(WideMask active, Wide& first, Wide& second, Wide place) {
    Wide change;
    const Wide other = place ^ 32;
    const WideMask ones =
        decide(active, shift_right(first, place) | shift_right(second, other), change);
    first ^= shift_left(change, place);
    second ^= shift_left(change, other);
    return ones;
  }

  // One bypass bin in each active lane. Gives those that are 1.
  FILMSTRIP_INLINE WideMask bypass(WideMask active) {
    const WideMask ones = active & at_least(value_, range_ >> 1);
    value_ = subtract_where(ones, value_, range_ >> 1);
    value_ = add_where(active, value_, value_), used_ = add_where(active, used_, 1);
    return ones;
  }

  FILMSTRIP_INLINE void begin_bypass() { reciprocal_ = reciprocal_of(range_); }

  // The next kBypassBins of them.
  FILMSTRIP_INLINE Wide peek_bypass() const { return bypass_bins(value_, reciprocal_); }

  // Consumes the first `count` of those, and gives them.
  FILMSTRIP_INLINE Wide take_bypass(Wide peeked, Wide count) {
    // The range lies in each lane's upper word, so a product of words puts its multiple in place.
    const Wide bins = shift_right(peeked << 16, kBypassBins - count);
    value_ = shift_left(value_, count) - product_of_words(bins, range_);
    used_ += count;
    return bins >> 16;
  }

 private:
  // The context is in the lowest byte. `change` is set to the bits of it that flip.
  FILMSTRIP_INLINE WideMask decide(WideMask active, Wide context, Wide& change) {
    const Wide if_lps = where(active, lps_range(context, range_)), if_mps = range_ - if_lps;
    const WideMask lps = at_least(value_, if_mps);
    const Wide range = select(lps, if_lps, if_mps), shift = leading_zeros(range) - 1;
    range_ = shift_left(range, shift);
    value_ = shift_left(subtract_where(lps, value_, if_mps), shift);
    used_ += shift;
    change = where(active, change_of(context, lps));
    return (active & has_bit(context, kSymbolBit)) ^ lps;
  }

  FILMSTRIP_INLINE void take_from_queue() {
    value_ |= shift_right(queue_[0], 32 - used_);
    dequeue(used_);
    used_ = wide(0);
  }

  FILMSTRIP_INLINE void load_queue(Wide positions) {
    uint32_t bytes[kTiles], words[4][kTiles];
    store(bytes, min(positions >> 3, streams_.sizes));
    fetch(streams_.data, bytes, words);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) queue_[i] = load_wide(words[i]);
    queue_start_ = positions & ~7u;
    dequeued_ = wide(0);
    dequeue(positions & 7);
  }

  FILMSTRIP_INLINE static void fetch(const uint8_t* const* data, const uint32_t* bytes,
                                     uint32_t (&words)[4][kTiles]) {
    static constexpr uint8_t kBigEndian[16] = {3,  2,  1, 0, 7,  6,  5,  4,
                                               11, 10, 9, 8, 15, 14, 13, 12};
    for (int first = 0; first < kTiles; first += kLanes) {
      const uint8_t* from[kLanes];
      for (int i = 0; i < kLanes; ++i) from[i] = data[first + i] + bytes[first + i];
      Lanes rows[4];
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i)
        rows[i] = Lanes(shuffle_bytes(load_rows(from + i, 4), repeat_row(kBigEndian)));
      transpose_rows(rows);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) store(&words[i][first], rows[i]);
    }
  }

  FILMSTRIP_INLINE void dequeue(Wide count) {
#pragma GCC unroll 3
    for (int i = 0; i < 3; ++i)
      queue_[i] = shift_left(queue_[i], count) | shift_right(queue_[i + 1], 32 - count);
    queue_[3] = shift_left(queue_[3], count);
    dequeued_ += count;
  }

  Streams& streams_;
  Wide range_, value_;
  Wide used_;  // the bits at the bottom of `value_` that are missing
  Wide queue_[4], queue_start_, dequeued_;
  Pair<Floats> reciprocal_;
};

// Each lane's pick of `kCount` neighbouring groups of contexts, held in a register for a while.
template <int kCount, int kStep = 1>
class ChosenGroup {
 public:
  FILMSTRIP_INLINE ChosenGroup(ContextMemory& memory, int first, Wide choice)
      : homes_(&memory.groups[first]), choice_(choice) {
    contexts = load_wide(homes_);
#pragma GCC unroll 16
    for (int i = 1; i < kCount; ++i)
      contexts = select(equal(choice, i), load_wide(homes_ + i * kStep), contexts);
  }

  FILMSTRIP_INLINE void put_back() const {
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i)
      store(homes_ + i * kStep, select(equal(choice_, i), contexts, load_wide(homes_ + i * kStep)));
  }

  Wide contexts;

 private:
  Context (*homes_)[kTiles][4];
  Wide choice_;
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
