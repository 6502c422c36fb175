// A batch, and the jobs that it is cut into. The pipeline's mutex guards all of it, except that a
// thread has to itself the strips and warps that it has taken.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <system_error>
#include <vector>

#include "pipeline/backend.h"
#include "pipeline/cache.h"
#include "steps/chains.h"
#include "warp/plan.h"

namespace filmstrip {

// What the caller asks for. Borrowed, except that the outputs are written later.
struct Request {
  struct Image {
    const TileSource* source;
    size_t row;
    std::shared_ptr<const Piece> fetched;  // its tiles, if the source has no file
  };
  struct View {
    Plan plan;
    std::shared_ptr<const steps::Chains> chains;  // if there are steps after the warp
    Canvas output;                                // the first sample's; the others follow it
  };

  Span<Image> images;
  Span<View> views;
};

// A sample's tiles could not be read. That fails its batch alone, and is not damage.
struct ReadError : std::system_error {
  ReadError(size_t sample, int error)
      : std::system_error(error, std::generic_category()), sample(sample) {}
  size_t sample;
};

struct Batch {
  size_t samples_left = 0;
  size_t warps_running = 0;
  bool cancelled = false;
  std::map<size_t, const char*> damage;  // by sample. If there is any, the output is not valid
  std::optional<ReadError> read_error;
  std::vector<std::shared_ptr<const steps::Chains>> chains;  // which hold the jobs' steps
  std::vector<std::shared_ptr<const ByteSource>> sources;    // which their tiles are read from
};

// Consecutive samples of a batch whose pictures fit in one store. Mostly that is the whole batch.
struct Job {
  // What some of a sample's views read. Mostly a sample has just one.
  struct Part {
    Picture picture;
    size_t store_offset;  // if the picture is not the cache's
    Cache::Entry* filling;
    uint32_t sample;
  };
  struct Sample {
    uint32_t first_part, parts;
    size_t tiles_left;
    bool whole = true;  // no tile was lost
  };
  struct Tiles {
    std::vector<Tile> all;
    size_t taken = 0;

    size_t left() const { return all.size() - taken; }
  };

  std::shared_ptr<Batch> batch;
  size_t first_sample = 0;  // in the batch
  std::vector<Sample> samples;
  std::vector<Part> parts;
  Views views;
  Tiles tiles[kCodecs];
  size_t store_bytes = 0;

  Memory store;
  size_t store_capacity = 0;
  size_t samples_decoded = 0, samples_warped = 0;

  // Lays the pictures out in `memory`.
  void bind(Memory memory);
};

// What follows from a request alone, and so is worked out without the pipeline's mutex.
struct Needs {
  // Throws ArgumentError.
  explicit Needs(const Request& request);

  Views views;
  std::vector<Picture> parts;       // sample by sample
  std::vector<size_t> first_parts;  // where each sample's start, and their end
  size_t largest_bytes = 0;         // of one sample's together
};

// Finds each part in the cache or lists the tiles that it needs.
std::vector<std::shared_ptr<Job>> make_jobs(const Request& request, Needs needs, size_t store_bytes,
                                            Cache& cache);

}  // namespace filmstrip
