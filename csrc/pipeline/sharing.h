// Shares the work between hardware decoders and CPU threads, by how fast each kind has been.
//
// Decoders take strips when they have room, so each kind's share follows its rate. But a batch
// waits for its last strip. So the kind whose strips take longer works only on a job that the other
// kind could not finish in the meantime. It leaves the end of each job, and if it is far slower,
// all.
#pragma once

#include <array>
#include <chrono>

#include "pipeline/backend.h"

namespace filmstrip {

// For one codec. The pipeline's mutex guards it, except that decoders are added before all else.
class Sharing {
 public:
  using Clock = std::chrono::steady_clock;

  void add_decoder(DecoderKind kind) { ++paces_[kind].decoders; }
  bool has_decoders() const { return paces_[kSoftware].decoders + paces_[kHardware].decoders > 0; }

  // How many tiles must be waiting, in a job and those before it, for this kind to work on that
  // job.
  double backlog_needed(DecoderKind kind) const;
  // Whether it should take one strip regardless, to be timed: at first, and then ever more rarely
  // for as long as it is left out.
  bool needs_trial(DecoderKind kind) const;

  void strip_started(DecoderKind kind, bool trial);
  // `previous` is when the same decoder finished the strip before.
  void strip_finished(DecoderKind kind, size_t tiles, Clock::time_point started,
                      Clock::time_point previous);

 private:
  struct Pace {
    size_t decoders = 0, under_way = 0;
    // Moving averages for a strip. A decoder has several under way, so `busy` is the shorter time.
    double tiles = 0, busy_seconds = 0, latency_seconds = 0;
    bool on_trial = false;
    double rest = 0;  // before the next trial, in units of its latency
    Clock::time_point last_finish;
  };

  std::array<Pace, kDecoderKinds> paces_;
};

}  // namespace filmstrip
