#include "pipeline/pipeline.h"

#include <algorithm>
#include <utility>

#include "io/system.h"

namespace filmstrip {
namespace {

using Clock = std::chrono::steady_clock;

// A batch that needs more is cut into several jobs, so memory does not depend on what comes up.
constexpr size_t kMaxStoreBytes = 128 << 20;

Strip take_strip(Job& job, Codec codec, const Decoder& decoder) {
  Job::Tiles& tiles = job.tiles[codec];
  Tile* const first = &tiles.all[tiles.taken];
  const hevc::TileFormat& format = *first->format;
  const Decoder::Limits limits = decoder.limits(format);
  Tile* const limit = first + std::min(limits.tiles, tiles.left());
  Tile* last = first + 1;
  for (size_t bytes = first->length; last != limit; bytes += last++->length) {
    if (last->format != &format || bytes + last->length > limits.bytes) break;
    if (last->part != last[-1].part && bytes + last->length > limits.mixed_bytes) break;
  }
  tiles.taken += last - first;
  return {&format, first, last};
}

}  // namespace

// One of a thread's decoders, and the strips that it has under way.
struct Pipeline::Station {
  struct Taken {
    std::shared_ptr<Job> job;
    Clock::time_point time;
  };

  Codec codec;
  DecoderKind kind;
  std::map<const Tile*, Taken> under_way;  // by their first tiles
  Clock::time_point last_finish;
  Bytes buffer;
  std::unique_ptr<Decoder> decoder;
};

struct Pipeline::Worker {
  // Lossless tiles come first. They take so little time that they hold nothing up.
  Worker(const Backend::Role& role, const Formats& formats) {
    for (const Codec codec : {kLossless, kH265}) {
      if (!role.decoders[codec]) continue;
      stations.push_back({codec, role.kind, {}, {}, {}, role.decoders[codec](formats)});
    }
    if (role.warper) warper = role.warper();
  }

  // In reverse, since each may restore the thread's state as it found it.
  ~Worker() {
    warper.reset();
    while (!stations.empty()) stations.pop_back();
  }

  std::vector<Station> stations;
  std::unique_ptr<Warper> warper;
};

Pipeline::Pipeline(Formats formats, const Backend& backend, const Options& options)
    : formats_(std::move(formats)),
      warps_whole_jobs_(backend.warps_whole_jobs),
      allocate_(backend.allocate),
      store_count_(options.stores) {
  if (formats_.empty() || options.batch_bytes == 0 || options.stores == 0) {
    throw ArgumentError("a pipeline needs images and a store");
  }
  enlarge_stores(std::max(options.largest_bytes, std::min(options.batch_bytes, kMaxStoreBytes)));
  if (options.cache_bytes) cache_ = Cache(allocate_(options.cache_bytes), options.cache_bytes);

  for (const Backend::Role& role : backend.roles) {
    for (int codec = 0; codec < kCodecs; ++codec) {
      if (role.decoders[codec]) queues_[codec].sharing.add_decoder(role.kind);
    }
  }
  if (!backend.threaded) {
    caller_ = std::make_unique<Worker>(backend.roles.at(0), formats_);
    return;
  }
  try {
    read_ahead_.emplace();
    for (const auto& role : backend.roles) threads_.emplace_back([this, role] { run(role); });
    Lock lock(mutex_);
    progress_.wait(lock, [&] { return failure_ || workers_ready_ == threads_.size(); });
    if (failure_) std::rethrow_exception(failure_);
  } catch (...) {
    stop();
    throw;
  }
}

Pipeline::~Pipeline() { stop(); }

void Pipeline::stop() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  work_ready_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

std::shared_ptr<Batch> Pipeline::push(const Request& request) {
  Needs needs(request);
  auto batch = std::make_shared<Batch>();
  batch->samples_left = request.images.size();
  for (const Request::View& view : request.views) batch->chains.push_back(view.chains);
  for (const auto& [source, row, fetched] : request.images) {
    if (!std::count(formats_.begin(), formats_.end(), &source->format()) ||
        !queues_[source->codec(row)].sharing.has_decoders()) {
      throw std::logic_error("the pipeline was not made for this tile format and codec");
    }
    if (fetched) {
      batch->sources.push_back(fetched);
    } else if (batch->sources.empty() || batch->sources.back() != source->file()) {
      batch->sources.push_back(source->file());
    }
  }

  const Lock lock(mutex_);
  if (failure_) return batch;  // `pull` throws it, in this batch's turn
  if (needs.largest_bytes > store_bytes_) {
    enlarge_stores(std::max(needs.largest_bytes, 2 * store_bytes_));
  }
  for (auto& job : make_jobs(request, std::move(needs), store_bytes_, cache_)) {
    job->batch = batch;
    for (const Job::Tiles& tiles : job->tiles) {
      if (read_ahead_) read_ahead_->request(tiles.all, batch);
    }
    waiting_.push_back(std::move(job));
  }
  admit_jobs();
  return batch;
}

bool Pipeline::pull(const Batch& batch, std::chrono::duration<double> timeout) {
  const auto deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
  const auto over = [&] {
    return batch.samples_left == 0 || batch.cancelled || failure_ || refusal_;
  };
  Lock lock(mutex_);
  if (caller_) {
    while (!over() && Clock::now() < deadline && step(*caller_, lock)) continue;
  } else if (timeout.count() > 0) {
    progress_.wait_until(lock, deadline, over);
  }
  if (batch.cancelled) throw std::logic_error("the batch was cancelled");
  if (batch.samples_left > 0 && failure_) std::rethrow_exception(failure_);
  if (batch.samples_left > 0 && refusal_) throw *refusal_;
  if (batch.samples_left == 0 && batch.read_error) throw *batch.read_error;
  return batch.samples_left == 0;
}

void Pipeline::resume_warps() {
  const Lock lock(mutex_);
  refusal_.reset();
  work_ready_.notify_all();
}

void Pipeline::cancel(Batch& batch) {
  Lock lock(mutex_);
  batch.cancelled = true;  // its remaining strips and warps still pass through, but are not run
  progress_.notify_all();
  progress_.wait(lock, [&] { return batch.warps_running == 0; });
}

Pipeline::Stats Pipeline::stats() const {
  const Lock lock(mutex_);
  Stats stats = stats_;
  stats.cache_bytes = cache_.used();
  return stats;
}

void Pipeline::run(const Backend::Role& role) {
  os::name_this_thread(role.decoders[kH265] || role.decoders[kLossless] ? "filmstrip-work"
                                                                        : "filmstrip-warp");
  try {
    Worker worker(role, formats_);
    Lock lock(mutex_);
    ++workers_ready_;
    progress_.notify_all();
    while (!stopping_) {
      if (step(worker, lock)) continue;
      for (const Station& station : worker.stations) ++queues_[station.codec].idle[station.kind];
      work_ready_.wait(lock);
      for (const Station& station : worker.stations) --queues_[station.codec].idle[station.kind];
    }
  } catch (...) {
    const Lock lock(mutex_);
    fail(std::current_exception());
  }
}

// Warps come first: they complete batches, and on the CPU their picture is still in cache.
bool Pipeline::step(Worker& worker, Lock& lock) {
  if (failure_) return false;
  if (worker.warper && !warp_tasks_.empty() && !refusal_) {
    run_warps(worker, lock);
    return true;
  }
  for (Station& station : worker.stations) {
    if (const auto choice = job_for(station)) {
      start_strip(station, *choice, lock);
      return true;
    }
    if (!station.under_way.empty()) {
      advance_strips(station, lock);
      return true;
    }
  }
  return false;
}

// The oldest job that this kind of decoder would not hold up. A trial goes to the newest.
std::optional<Pipeline::Choice> Pipeline::choose_job(Codec codec, DecoderKind kind) const {
  const Queue& queue = queues_[codec];
  if (queue.jobs.empty()) return std::nullopt;
  const double needed = queue.sharing.backlog_needed(kind);
  for (size_t job = 0, backlog = 0; job < queue.jobs.size(); ++job) {
    backlog += queue.jobs[job]->tiles[codec].left();
    if (backlog >= needed) return Choice{job, false};
  }
  if (queue.sharing.needs_trial(kind)) return Choice{queue.jobs.size() - 1, true};
  return std::nullopt;
}

// A decoder is fastest when full, but a small batch is done soonest when it is spread over all of
// them. So a busy one leaves enough for those that are just waking.
std::optional<Pipeline::Choice> Pipeline::job_for(const Station& station) const {
  if (!station.decoder->has_room()) return std::nullopt;
  const std::optional<Choice> choice = choose_job(station.codec, station.kind);
  if (!choice || station.under_way.empty()) return choice;
  const Queue& queue = queues_[station.codec];
  const Job::Tiles& tiles = queue.jobs[choice->job]->tiles[station.codec];
  const size_t strip = station.decoder->limits(*tiles.all.back().format).tiles;
  return tiles.left() > queue.idle[station.kind] * strip ? choice : std::nullopt;
}

template <typename Work>
void Pipeline::unlocked(Lock& lock, double& seconds, Work work) {
  if (failure_) return;
  std::exception_ptr failure;
  lock.unlock();
  const auto start = Clock::now();
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  const std::chrono::duration<double> spent = Clock::now() - start;
  lock.lock();
  seconds += spent.count();
  if (failure) fail(failure);
}

void Pipeline::start_strip(Station& station, Choice choice, Lock& lock) {
  Queue& queue = queues_[station.codec];
  const std::shared_ptr<Job> job = queue.jobs[choice.job];
  const Strip strip = take_strip(*job, station.codec, *station.decoder);
  if (job->tiles[station.codec].left() == 0) queue.jobs.erase(queue.jobs.begin() + choice.job);
  if (job->batch->cancelled || job->batch->read_error) return settle(job, strip, false);

  queue.sharing.strip_started(station.kind, choice.trial);
  station.under_way.emplace(strip.first, Station::Taken{job, Clock::now()});
  size_t bytes = 0;
  unlocked(lock, stats_.read_seconds, [&] { bytes = read_tiles(strip, station.buffer); });
  for (const Tile& tile : strip) {
    if (tile.read_error && !job->batch->read_error) {
      const size_t sample = job->first_sample + job->parts[tile.part].sample;
      job->batch->read_error.emplace(sample, tile.read_error);
    }
  }
  unlocked(lock, stats_.decode_seconds, [&] { station.decoder->start(strip); });
  stats_.bytes_read += bytes;
  stats_.tiles += strip.last - strip.first;
  if (station.kind == kHardware) stats_.hardware_tiles += strip.last - strip.first;
}

void Pipeline::advance_strips(Station& station, Lock& lock) {
  std::optional<Strip> done;
  unlocked(lock, stats_.decode_seconds, [&] { done = station.decoder->advance(); });
  if (!done || failure_) return;
  Queue& queue = queues_[station.codec];
  const Station::Taken taken = std::move(station.under_way.extract(done->first).mapped());
  queue.sharing.strip_finished(station.kind, done->last - done->first, taken.time,
                               station.last_finish);
  station.last_finish = Clock::now();
  settle(taken.job, *done, true);
  // The new timing may let in decoders that were left out.
  for (const DecoderKind kind : {kSoftware, kHardware}) {
    if (queue.idle[kind] > 0 && choose_job(station.codec, kind)) work_ready_.notify_all();
  }
}

void Pipeline::run_warps(Worker& worker, Lock& lock) {
  const WarpTask task = std::move(warp_tasks_.front());
  warp_tasks_.pop_front();
  Job& job = *task.job;
  Batch& batch = *job.batch;

  const bool wanted = !batch.cancelled && batch.damage.empty();
  if (wanted) {
    ++batch.warps_running;
    std::optional<OutOfMemory> refusal;
    unlocked(lock, stats_.warp_seconds, [&] {
      try {
        worker.warper->launch(job.views, task.first, task.last);
      } catch (const OutOfMemory& error) {
        refusal = error;
      }
    });
    --batch.warps_running;
    if (refusal) {
      refusal_ = refusal;
      warp_tasks_.push_front(task);
      return progress_.notify_all();
    }
  }
  if (!failure_) batch.samples_left -= task.last - task.first;
  if (batch.samples_left == 0 || batch.cancelled) progress_.notify_all();
  if (wanted) unlocked(lock, stats_.warp_seconds, [&] { worker.warper->finish(); });

  job.samples_warped += task.last - task.first;
  if (job.samples_warped == job.samples.size()) {
    if (job.store_capacity == store_bytes_) free_stores_.push_back(std::move(job.store));
    admit_jobs();
  }
}

// The smaller stores are not used again. Freeing GPU memory would wait for all the device's work.
void Pipeline::enlarge_stores(size_t bytes) {
  std::vector<Memory> larger;
  while (larger.size() < store_count_) larger.push_back(allocate_(bytes));
  stores_.insert(stores_.end(), larger.begin(), larger.end());
  free_stores_ = std::move(larger);
  store_bytes_ = bytes;
}

void Pipeline::admit_jobs() {
  while (!waiting_.empty() && !free_stores_.empty()) {
    const std::shared_ptr<Job> job = std::move(waiting_.front());
    waiting_.pop_front();
    job->bind(std::move(free_stores_.back()));
    job->store_capacity = store_bytes_;
    free_stores_.pop_back();
    for (int codec = 0; codec < kCodecs; ++codec) {
      if (job->tiles[codec].left() > 0) queues_[codec].jobs.push_back(job);
    }
    for (size_t i = 0; i < job->samples.size(); ++i) {
      if (job->samples[i].tiles_left > 0) continue;
      stats_.cache_hits += job->samples[i].parts > 0;
      samples_decoded(job, i, i + 1);
    }
    work_ready_.notify_all();
  }
}

void Pipeline::settle(const std::shared_ptr<Job>& job, Strip strip, bool decoded) {
  size_t first = 0, last = 0;  // the latest run of samples that this strip completes
  for (const Tile& tile : strip) {
    const size_t number = job->parts[tile.part].sample;
    Job::Sample& sample = job->samples[number];
    if (tile.damage) job->batch->damage.emplace(job->first_sample + number, tile.damage);
    sample.whole &= decoded && !tile.damage;
    if (--sample.tiles_left > 0) continue;
    for (size_t i = 0; i < sample.parts; ++i) {
      Cache::Entry* const entry = job->parts[sample.first_part + i].filling;
      if (entry) entry->state = sample.whole ? Cache::State::kReady : Cache::State::kEmpty;
    }
    if (number != last) samples_decoded(job, std::exchange(first, number), last);
    last = number + 1;
  }
  samples_decoded(job, first, last);
}

void Pipeline::samples_decoded(const std::shared_ptr<Job>& job, size_t first, size_t last) {
  if (first == last) return;
  if (!warps_whole_jobs_) {
    warp_tasks_.push_back({job, first, last});  // this thread takes it next
  } else if ((job->samples_decoded += last - first) == job->samples.size()) {
    warp_tasks_.push_back({job, 0, job->samples.size()});
    work_ready_.notify_all();
  }
}

void Pipeline::fail(std::exception_ptr failure) {
  if (!failure_) failure_ = std::move(failure);
  progress_.notify_all();
}

}  // namespace filmstrip
