#include "pipeline/job.h"

#include <algorithm>
#include <string>

namespace filmstrip {
namespace {

constexpr size_t kUsualTiles = 6;  // of a photo at the default size

Box<int> joint_footprint(const Views& views, size_t sample) {
  Box<int> all{};
  for (const auto& view : views) {
    const Box<int> box = footprint(view[sample].warp);
    if (box.empty()) continue;
    all = all.empty() ? box
                      : Box<int>{std::min(all.x0, box.x0), std::min(all.y0, box.y0),
                                 std::max(all.x1, box.x1), std::max(all.y1, box.y1)};
  }
  return all;
}

void check(const Request& request) {
  if (request.views.empty() || request.views.size() > kMaxJobWarps) {
    throw ArgumentError("a batch takes 1 to " + std::to_string(kMaxJobWarps) + " views");
  }
  for (const Request::View& view : request.views) {
    const Canvas& output = view.output;
    if (std::min(output.width, output.height) < 1 ||
        std::max(output.width, output.height) > kMaxOutputSide) {
      throw ArgumentError("an output's sides must be from 1 to " + std::to_string(kMaxOutputSide) +
                          ", not " + std::to_string(output.width) + "x" +
                          std::to_string(output.height));
    }
  }
  for (const auto& [source, row, fetched] : request.images) {
    if (row >= source->images())
      throw std::out_of_range("a sample names an image that does not exist");
    if (!fetched && !source->file()) throw std::logic_error("a streamed image was not fetched");
    source->prefetch(row);
  }
  for (const Request::Image& image : request.images) image.source->check(image.row);
}

Rendition make_rendition(const Request::View& view, size_t sample, const Picture& image) {
  const Canvas output = view.output.after(sample);
  const auto chain =
      view.chains ? view.chains->chain(sample, output) : steps::Chain{{}, output, {}, {}};
  const Canvas& warped = chain.empty() ? output : chain.input;
  return {make_warp(view.plan, sample, image.width, image.height, warped), chain};
}

}  // namespace

void Job::bind(Memory memory) {
  store = std::move(memory);
  for (size_t i = 0; i < samples.size(); ++i) {
    Picture& picture = samples[i].picture;
    if (!picture.pixels) picture.pixels = store.get() + samples[i].store_offset;
    for (auto& view : views) view[i].warp.picture = picture;
  }
  for (Tile& tile : tiles) tile.placement.picture = samples[tile.sample].picture;
}

Views make_views(const Request& request) {
  check(request);
  Views views(request.views.size());
  for (size_t view = 0; view < views.size(); ++view) {
    views[view].reserve(request.images.size());
    for (size_t i = 0; i < request.images.size(); ++i) {
      const Picture image = request.images[i].source->picture(request.images[i].row);
      try {
        views[view].push_back(make_rendition(request.views[view], i, image));
      } catch (const ArgumentError& error) {
        throw SampleError(i, error.what());
      }
    }
  }
  return views;
}

std::vector<std::shared_ptr<Job>> make_jobs(const Request& request, Views views, size_t store_bytes,
                                            Cache& cache) {
  std::vector<std::shared_ptr<Job>> jobs;
  for (size_t i = 0; i < request.images.size(); ++i) {
    const TileSource& source = *request.images[i].source;
    const size_t row = request.images[i].row;
    Picture picture = source.picture(row);
    Cache::Entry* entry = cache.find(source.number(), row, picture.bytes());
    // An entry that another sample is filling cannot be waited for: that batch may be cancelled.
    if (entry && entry->state == Cache::State::kFilling) entry = nullptr;
    if (entry) {
      picture.pixels = entry->pixels;
    } else {
      picture = source.picture(row, joint_footprint(views, i));
    }

    const size_t bytes = entry ? 0 : picture.bytes();
    if (jobs.empty() || jobs.back()->store_bytes + bytes > store_bytes ||
        (jobs.back()->samples.size() + 1) * views.size() > kMaxJobWarps) {
      jobs.push_back(std::make_shared<Job>());
      jobs.back()->first_sample = i;
      jobs.back()->samples.reserve(request.images.size() - i);
      jobs.back()->tiles.reserve(kUsualTiles * (request.images.size() - i));
    }
    Job& job = *jobs.back();
    const size_t tiles_before = job.tiles.size();
    const bool hit = entry && entry->state == Cache::State::kReady;
    if (!hit) {
      const auto sample = static_cast<uint32_t>(job.samples.size());
      source.list_tiles(row, request.images[i].fetched.get(), picture, sample, job.tiles);
    }
    if (entry && !hit) entry->state = Cache::State::kFilling;
    job.samples.push_back(
        {picture, job.store_bytes, hit ? nullptr : entry, job.tiles.size() - tiles_before});
    job.store_bytes += bytes;
  }
  for (const auto& job : jobs) {
    for (auto& view : views) {
      if (jobs.size() == 1) {
        job->views.push_back(std::move(view));
      } else {
        const auto first = view.begin() + job->first_sample;
        job->views.emplace_back(first, first + job->samples.size());
      }
    }
    // Strips cannot mix formats, so archives that are shuffled together would give tiny ones.
    const auto by_format = [](const Tile& a, const Tile& b) {
      return std::less<>()(a.format, b.format);
    };
    if (!std::is_sorted(job->tiles.begin(), job->tiles.end(), by_format)) {
      std::stable_sort(job->tiles.begin(), job->tiles.end(), by_format);
    }
  }
  return jobs;
}

}  // namespace filmstrip
