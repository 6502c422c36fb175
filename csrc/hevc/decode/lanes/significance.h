// Which coefficients of each lane's sub-block are not zero: a small block's last position, and the
// sig_coeff_flags (H.265, 7.3.8.11).
#pragma once

#include "hevc/decode/lanes/cursors.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// A set of positions has two bits for each, so that it can also hold a level up to 3. They run from
// the lowest bits in the order of coding, which is from position 15 down.

struct alignas(64) SignificanceTables {
  constexpr SignificanceTables() {
    for (int cell = 0; cell < 16; ++cell)
      diagonal_positions[cell] = kScanOrders[2][kDiagonal].index[cell / 4][cell % 4];
    for (const Scan scan : {kDiagonal, kHorizontal, kVertical}) {
      for (int pattern = 0; pattern < kPatterns; ++pattern) {
        const bool swapped = scan == kHorizontal && (pattern == 1 || pattern == 2);  // see Cursors
        for (int n = 0; n < 16; ++n) {
          const uint32_t context = sig_context(scan, swapped ? 3 - pattern : pattern, n);
          contexts[1 - n / 8][scan * kPatterns + pattern] |= context << 3 * (8 - n % 8);
        }
      }
      for (int size = 0; size < 2; ++size) {
        for (int chroma = 0; chroma < 2; ++chroma) {
          large_groups[8 * size + (chroma << Run::kChromaBit) + scan] =
              sig_group(3 + size, chroma, scan) - kSigLarge;
        }
      }
    }
  }

  uint32_t diagonal_positions[16] = {};
  uint32_t contexts[2][16] = {};   // by scan and pattern: three bits for each of eight positions
  uint32_t large_groups[16] = {};  // by Cursors::kind, for 8x8 and then for larger blocks
};
inline constexpr SignificanceTables kSignificanceTables;

// last_sig_coeff_x_prefix, or that of y. One refill is enough for five bins here: the first four
// use two contexts, and after a shift of 6 a context's next is at most 4.
FILMSTRIP_INLINE Wide last_prefix(LaneCabac& cabac, ContextMemory& memory, int group,
                                  const Cursors& at, WideMask active) {
  ChosenGroup<3> chosen(memory, group, add_where(at.chroma(), at.edge << 1, 1));
  const Wide longest = (at.edge << 1) + 3;
  Wide prefix{};
  cabac.refill();
#pragma GCC unroll 1
  for (int bin = 0; bin < 5; ++bin) {
    active = cabac.decision(active, chosen.contexts, shift_right(wide(bin), at.edge) << 3);
    prefix = add_where(active, prefix, 1);
    active = active & less(prefix, longest);
  }
  chosen.put_back();
  return prefix;
}

FILMSTRIP_INLINE Wide add_suffix(LaneCabac& cabac, Wide prefix) {
  const WideMask has_suffix = less(3, prefix);
  return add_where(cabac.bypass(has_suffix), add_where(has_suffix, prefix, prefix - 4), 1);
}

// Takes the lanes that have just come to a small block to its last position.
FILMSTRIP_INLINE void read_last_positions(LaneCabac& cabac, ContextMemory& memory, Cursors& at,
                                          WideMask lanes) {
  Wide first = last_prefix(cabac, memory, kLastX, at, lanes);
  Wide second = last_prefix(cabac, memory, kLastY, at, lanes);
  cabac.refill();
  first = add_suffix(cabac, first);
  second = add_suffix(cabac, second);
  // The vertical scan's coordinates come swapped, which makes it the horizontal one.
  const WideMask diagonal = equal(at.scan(), kDiagonal);
  const Wide cell = (first & 3) | (second & 3) << 2;
  at.x |= select(diagonal, first, second) >> 2, at.y |= select(diagonal, second, first) >> 2;
  at.last =
      select(lanes, select(diagonal, look_up(kSignificanceTables.diagonal_positions, cell), cell),
             at.last);
}

// Just after read_last_positions, whose refill it relies on.
FILMSTRIP_INLINE Wide significant_positions(LaneCabac& cabac, ContextMemory& memory,
                                            const Cursors& at, WideMask active) {
  const SignificanceTables& tables = kSignificanceTables;
  const WideMask small = equal(at.edge, 0), later = nonzero(at.x | at.y);
  const Wide chroma = where(at.chroma(), 1), last = where(active, at.last);
  Wide positions = where(active, shift_left(wide(1), 2 * (15 - last)));

  const Wide pattern =
      kPatterns * at.scan() + select(small, wide(kSmallPattern), at.coded_neighbours());
  const Wide large_group =
      add_where(later - at.chroma(),
                look_up(tables.large_groups, add_where(less(1, at.edge), at.kind & 7, 8)), 1);
  ChosenGroup<12> first(memory, kSigSmall,
                        select(small, 2 * chroma, large_group + (kSigLarge - kSigSmall)));
  ChosenGroup<2, 2> second(memory, kSigSmall + 1, chroma);
  Wide contexts = look_up(tables.contexts[0], pattern), waiting = 15 - last, bit = wide(1);
  // Unrolled, a round would not fit in the processor's cache of decoded instructions.
#pragma GCC unroll 1
  for (int step = 0; step < 15; ++step, waiting -= 1, bit <<= 2, contexts >>= 3) {
    if (step == 8) contexts = look_up(tables.contexts[1], pattern);
    if (step % 4 == 0 && step > 0) cabac.refill();
    const WideMask ones =
        cabac.decision(less(waiting, 0), first.contexts, second.contexts, contexts & 56);
    positions = add_where(ones, positions, bit);
  }

  // A sub-block that was flagged as coded has some coefficient.
  const WideMask inferred = active & later & equal(positions, 0);
  Wide dc = load_wide(memory.groups[kSigDc]);
  const WideMask ones = cabac.decision(less(0, last) - inferred, first.contexts, dc,
                                       select(later, contexts & 56, 32 + 8 * chroma));
  store(memory.groups[kSigDc], dc);
  second.put_back();
  first.put_back();
  return add_where(ones | inferred, positions, bit);
}

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
