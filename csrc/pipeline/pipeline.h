// The scheduler: takes batches, and shares their strips and warps out among a backend's threads.
//
//   push -> job waits for a store -> strips: read, check, decode -> warps -> pull
//
// Damage or a failed read spoils only its batch. If a warper is refused memory, the warps pause
// until the caller has freed some. Any other failure means that a device cannot be
// trusted: it ends the pipeline, and every batch that was not yet complete throws it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include "pipeline/job.h"
#include "pipeline/reads.h"
#include "pipeline/sharing.h"

namespace filmstrip {

// All methods may be called from any thread, but a backend without threads serves only one.
class Pipeline {
 public:
  struct Options {
    size_t batch_bytes;    // of the pictures of a usual batch, which sizes the stores
    size_t largest_bytes;  // of one sample's pictures, as far as that is known
    size_t stores;         // how many jobs can be under way
    size_t cache_bytes;    // 0 for no cache
  };

  struct Stats {
    size_t bytes_read = 0, tiles = 0, hardware_tiles = 0, cache_hits = 0, cache_bytes = 0;
    double read_seconds = 0, decode_seconds = 0, warp_seconds = 0;  // summed over threads
  };

  // Returns when every decoder is ready. The formats must outlive the pipeline.
  Pipeline(Formats formats, const Backend& backend, const Options& options);
  ~Pipeline();

  // The images must have those formats. The outputs must stay allocated until the batch is complete
  // or cancelled.
  std::shared_ptr<Batch> push(const Request& request);
  // Whether the batch is complete. If not, it has waited for about `timeout`.
  bool pull(const Batch& batch, std::chrono::duration<double> timeout);
  // After `pull` has thrown OutOfMemory, as it goes on doing until this is called.
  void resume_warps();
  // On return no thread writes to the outputs any more, or queues work that does.
  void cancel(Batch& batch);

  Stats stats() const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Station;
  struct Worker;
  struct WarpTask {
    std::shared_ptr<Job> job;
    size_t first, last;
  };
  struct Choice {
    size_t job;  // its place in its queue
    bool trial;
  };

  // The tiles of one codec that wait for a decoder.
  struct Queue {
    std::deque<std::shared_ptr<Job>> jobs;  // with tiles that no thread has taken
    Sharing sharing;
    size_t idle[kDecoderKinds] = {};
  };

  void run(const Backend::Role& role);
  void stop();
  bool step(Worker& worker, Lock& lock);
  std::optional<Choice> choose_job(Codec codec, DecoderKind kind) const;
  std::optional<Choice> job_for(const Station& station) const;
  void start_strip(Station& station, Choice choice, Lock& lock);
  void advance_strips(Station& station, Lock& lock);
  void run_warps(Worker& worker, Lock& lock);
  template <typename Work>
  void unlocked(Lock& lock, double& seconds, Work work);

  void enlarge_stores(size_t bytes);
  void admit_jobs();
  void settle(const std::shared_ptr<Job>& job, Strip strip, bool decoded);
  void samples_decoded(const std::shared_ptr<Job>& job, size_t first, size_t last);
  void fail(std::exception_ptr failure);

  const Formats formats_;
  const bool warps_whole_jobs_;
  const std::function<Memory(size_t)> allocate_;
  const size_t store_count_;

  mutable std::mutex mutex_;
  std::condition_variable work_ready_, progress_;
  size_t store_bytes_ = 0;
  std::vector<Memory> free_stores_;
  Cache cache_;
  std::deque<std::shared_ptr<Job>> waiting_;  // for a store
  Queue queues_[kCodecs];
  std::deque<WarpTask> warp_tasks_;
  std::exception_ptr failure_;
  std::optional<OutOfMemory> refusal_;  // for which the warps are paused
  size_t workers_ready_ = 0;
  bool stopping_ = false;
  Stats stats_;

  std::vector<Memory> stores_;  // keeps them all allocated until the decoders are gone
  std::optional<ReadAhead> read_ahead_;
  std::unique_ptr<Worker> caller_;  // if there are no threads
  std::vector<std::thread> threads_;
};

}  // namespace filmstrip
