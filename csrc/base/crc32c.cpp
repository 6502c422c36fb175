#include "base/crc32c.h"

#include <array>
#include <cstring>

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace filmstrip {
namespace {

constexpr std::array<uint32_t, 256> kTable = [] {
  constexpr uint32_t kReversedPolynomial = 0x82f63b78;
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? kReversedPolynomial : 0);
    table[byte] = crc;
  }
  return table;
}();

uint32_t update_by_table(ByteSpan bytes, uint32_t state) {
  for (const uint8_t byte : bytes) state = (state >> 8) ^ kTable[(state ^ byte) & 0xff];
  return state;
}

#ifdef __x86_64__
__attribute__((target("sse4.2"))) uint32_t update_by_instruction(ByteSpan bytes, uint64_t state) {
  for (uint64_t word; bytes.size() >= sizeof word; bytes = bytes.from(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    state = _mm_crc32_u64(state, word);
  }
  return update_by_table(bytes, static_cast<uint32_t>(state));
}
#endif

}  // namespace

uint32_t crc32c(ByteSpan bytes, uint32_t crc) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return ~update_by_instruction(bytes, ~crc);
#endif
  return ~update_by_table(bytes, ~crc);
}

}  // namespace filmstrip
