#include "base/crc32c.h"

#include <array>
#include <cstring>

#ifdef __x86_64__
#include <nmmintrin.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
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

#if defined(__x86_64__) || defined(__aarch64__)
#define FILMSTRIP_CRC_INSTRUCTION

#ifdef __x86_64__
#define FILMSTRIP_CRC_TARGET [[gnu::target("sse4.2")]]
bool has_instruction() { return __builtin_cpu_supports("sse4.2"); }
#else
#define FILMSTRIP_CRC_TARGET
bool has_instruction() {
#ifdef __linux__
  return getauxval(AT_HWCAP) & HWCAP_CRC32;
#else
  return true;
#endif
}
#endif

FILMSTRIP_CRC_TARGET inline uint64_t update_by_word(const uint8_t* bytes, uint64_t state) {
  uint64_t word;
  std::memcpy(&word, bytes, sizeof word);
#ifdef __x86_64__
  return _mm_crc32_u64(state, word);
#else
  // Compilers differ in how a function asks for this extension, but assemblers do not.
  asm(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
  return state;
#endif
}

// An instruction waits three cycles for the one before, so three runs of bytes are taken at once.
constexpr size_t kRun = 256;

// What each byte of a state becomes after a run of zeros.
constexpr auto kAfterRun = [] {
  std::array<std::array<uint32_t, 256>, 4> tables{};
  for (int bit = 0; bit < 32; ++bit) {
    uint32_t state = 1u << bit;
    for (size_t i = 0; i < kRun; ++i) state = (state >> 8) ^ kTable[state & 0xff];
    for (int byte = 0; byte < 256; ++byte) tables[bit / 8][byte] ^= byte >> bit % 8 & 1 ? state : 0;
  }
  return tables;
}();

uint32_t after_run(uint64_t state) {
  uint32_t moved = 0;
  for (int i = 0; i < 4; ++i) moved ^= kAfterRun[i][state >> 8 * i & 0xff];
  return moved;
}

FILMSTRIP_CRC_TARGET uint32_t update_by_instruction(ByteSpan bytes, uint64_t state) {
  for (; bytes.size() >= 3 * kRun; bytes = bytes.from(3 * kRun)) {
    uint64_t states[3] = {state};
    for (size_t at = 0; at < kRun; at += 8) {
      for (int i = 0; i < 3; ++i) states[i] = update_by_word(&bytes[i * kRun + at], states[i]);
    }
    state = after_run(after_run(states[0]) ^ states[1]) ^ states[2];
  }
  for (; bytes.size() >= 8; bytes = bytes.from(8)) state = update_by_word(bytes.data(), state);
  return update_by_table(bytes, static_cast<uint32_t>(state));
}
#endif

}  // namespace

uint32_t crc32c(ByteSpan bytes, uint32_t crc) {
#ifdef FILMSTRIP_CRC_INSTRUCTION
  if (has_instruction()) return ~update_by_instruction(bytes, ~crc);
#endif
  return ~update_by_table(bytes, ~crc);
}

}  // namespace filmstrip
