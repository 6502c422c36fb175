// Asks a hardware decoder how its pictures are getting on.
#pragma once

#include <chrono>
#include <thread>

#include "cuda/cuvid.h"

namespace filmstrip::cuda {

class StatusReader {
 public:
  explicit StatusReader(bool poll) : tries_left_(poll ? kTries : 0) {}

  // Mapping a picture that is not yet decoded can spin a core, so this sleeps first. It is only a
  // saving: with a driver that cannot tell before the map, it soon gives up for good.
  void sleep_until_decoded(DecoderHandle decoder, int surface) {
    if (tries_left_ == 0) return;
    const auto deadline = Clock::now() + kTimeout;
    DecodeStatus status{};
    while (cuvid().cuvidGetDecodeStatus(decoder, surface, &status) == kSuccess &&
           Clock::now() < deadline) {
      if (status.status != kDecodeInProgress) {
        tries_left_ = kTries;
        return;
      }
      std::this_thread::sleep_for(kInterval);
    }
    --tries_left_;
  }

  // For a picture that is mapped: mapping succeeds even if decoding has failed.
  static void check_decoded(DecoderHandle decoder, int surface) {
    DecodeStatus status{};
    const Result result = cuvid().cuvidGetDecodeStatus(decoder, surface, &status);
    if (result == kNotSupported) return;
    check(result, "cuvidGetDecodeStatus");
    if (status.status == kDecodeError || status.status == kDecodeErrorConcealed) {
      throw DeviceError("cuvidGetDecodeStatus reports errors in a strip whose checksums passed");
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr auto kInterval = std::chrono::microseconds(250);
  static constexpr auto kTimeout = std::chrono::milliseconds(50);
  static constexpr int kTries = 3;

  int tries_left_;
};

}  // namespace filmstrip::cuda
