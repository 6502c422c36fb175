#include "pipeline/job.h"

#include <algorithm>
#include <string>

namespace filmstrip {
namespace {

// The cache keeps a level whole if it has at most this many pixels for each that a sample's warps
// need of it. That takes in the levels that random resized crops mostly read.
constexpr size_t kMaxCachedPixels = 22;
// It also keeps a full size of up to this many, since such images are cut into patches.
constexpr size_t kMaxCachedFullSize = 2048 * 2048;

int64_t area(const Box<int>& box) { return int64_t{box.width()} * box.height(); }

// Gives the place, among those from `first` on, of a part that now covers `picture`. Views share a
// part unless that would decode more: they may read different levels, or patches far apart.
uint32_t add_part(std::vector<Picture>& parts, size_t first, const Picture& picture) {
  const Box<int>& box = picture.region;
  for (size_t i = first; i < parts.size(); ++i) {
    Box<int>& region = parts[i].region;
    const Box<int> both{std::min(region.x0, box.x0), std::min(region.y0, box.y0),
                        std::max(region.x1, box.x1), std::max(region.y1, box.y1)};
    if (parts[i].level != picture.level || area(both) > area(region) + area(box)) continue;
    region = both;
    return i - first;
  }
  parts.push_back(picture);
  return parts.size() - 1 - first;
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

Rendition make_rendition(const Request::View& view, size_t sample, const StoredImage& image) {
  try {
    const Canvas output = view.output.after(sample);
    const auto chain =
        view.chains ? view.chains->chain(sample, output) : steps::Chain{{}, output, {}, {}};
    return {make_warp(view.plan, sample, image, chain.empty() ? output : chain.input), chain};
  } catch (const ArgumentError& error) {
    throw SampleError(sample, error.what());
  }
}

// A sample's parts, each in the cache if it can be. Those that the cache has ready need no tiles.
//
// Of a level that is too large to keep whole, the cache keeps only what the first sample
// read. A fixed crop finds that again, and a random one never pays for the whole level.
void find_parts(const Request::Image& image, const Needs& needs, size_t sample, Cache& cache,
                std::vector<Job::Part>& parts) {
  const TileSource& source = *image.source;
  size_t written = 0;
  for (const auto& view : needs.views) written += view[sample].warp.output.area();
  const StoredImage stored = source.image(image.row);
  const double needed = written * stored.least_shrink * stored.least_shrink;
  parts.clear();
  for (size_t i = needs.first_parts[sample]; i < needs.first_parts[sample + 1]; ++i) {
    Picture picture = needs.parts[i];
    const Picture level = source.picture(image.row, picture.level);
    const bool whole = picture.level + 1 == stored.levels ||
                       level.plane_bytes() <= kMaxCachedPixels * needed ||
                       (level.level == 0 && level.plane_bytes() <= kMaxCachedFullSize);
    const Cache::Key key{source.number(), static_cast<uint32_t>(image.row), picture.level,
                         whole ? 0 : static_cast<uint32_t>(parts.size() + 1)};
    Cache::Entry* entry = cache.find(key, whole ? level : picture);
    // An entry that another sample is filling cannot be waited for: that batch may be cancelled.
    if (entry && entry->state != Cache::State::kFilling && entry->region.holds(picture.region)) {
      picture.pixels = entry->pixels, picture.region = entry->region;
      if (entry->state == Cache::State::kEmpty) entry->state = Cache::State::kFilling;
    }
    const bool fills = picture.pixels && entry->state == Cache::State::kFilling;
    parts.push_back({picture, 0, fills ? entry : nullptr, 0});
  }
}

void add_sample(Job& job, const Request::Image& image, const std::vector<Job::Part>& parts) {
  std::vector<Tile>& tiles = job.tiles[image.source->codec(image.row)].all;
  const size_t tiles_before = tiles.size(), first_part = job.parts.size();
  for (Job::Part part : parts) {
    if (!part.picture.pixels || part.filling) {
      image.source->list_tiles(image.row, image.fetched.get(), part.picture, job.parts.size(),
                               tiles);
    }
    part.sample = job.samples.size(), part.store_offset = job.store_bytes;
    if (!part.picture.pixels) job.store_bytes += part.picture.room();
    job.parts.push_back(part);
  }
  job.samples.push_back({static_cast<uint32_t>(first_part), static_cast<uint32_t>(parts.size()),
                         tiles.size() - tiles_before});
}

// Strips cannot mix formats, so archives that are shuffled together would give tiny ones.
void group_by_format(std::vector<Tile>& tiles) {
  const auto by_format = [](const Tile& a, const Tile& b) {
    return std::less<>()(a.format, b.format);
  };
  if (!std::is_sorted(tiles.begin(), tiles.end(), by_format)) {
    std::stable_sort(tiles.begin(), tiles.end(), by_format);
  }
}

}  // namespace

void Job::bind(Memory memory) {
  store = std::move(memory);
  for (Part& part : parts) {
    if (!part.picture.pixels) part.picture.pixels = store.get() + part.store_offset;
  }
  for (auto& view : views) {
    for (size_t i = 0; i < samples.size(); ++i) {
      if (view[i].part == Rendition::kNoPart) continue;
      view[i].warp.picture = parts[samples[i].first_part + view[i].part].picture;
    }
  }
  for (Tiles& each : tiles) {
    for (Tile& tile : each.all) tile.placement.picture = parts[tile.part].picture;
  }
}

Needs::Needs(const Request& request) : views(request.views.size()), first_parts{0} {
  check(request);
  for (auto& view : views) view.reserve(request.images.size());
  for (size_t i = 0; i < request.images.size(); ++i) {
    const TileSource& source = *request.images[i].source;
    const size_t row = request.images[i].row, first = parts.size();
    for (size_t view = 0; view < views.size(); ++view) {
      Rendition& made =
          views[view].emplace_back(make_rendition(request.views[view], i, source.image(row)));
      const Box<int> box = footprint(made.warp);
      if (box.empty()) continue;
      made.part = add_part(parts, first, source.picture(row, made.warp.picture.level, box));
    }
    size_t bytes = 0;
    for (size_t part = first; part < parts.size(); ++part) bytes += parts[part].room();
    largest_bytes = std::max(largest_bytes, bytes);
    first_parts.push_back(parts.size());
  }
}

std::vector<std::shared_ptr<Job>> make_jobs(const Request& request, Needs needs, size_t store_bytes,
                                            Cache& cache) {
  std::vector<std::shared_ptr<Job>> jobs;
  std::vector<Job::Part> parts;
  for (size_t i = 0; i < request.images.size(); ++i) {
    find_parts(request.images[i], needs, i, cache, parts);
    size_t bytes = 0;
    for (const Job::Part& part : parts) bytes += part.picture.pixels ? 0 : part.picture.room();
    if (jobs.empty() || jobs.back()->store_bytes + bytes > store_bytes ||
        (jobs.back()->samples.size() + 1) * needs.views.size() > kMaxJobWarps) {
      jobs.push_back(std::make_shared<Job>());
      jobs.back()->first_sample = i;
    }
    add_sample(*jobs.back(), request.images[i], parts);
  }
  for (const auto& job : jobs) {
    for (auto& view : needs.views) {
      if (jobs.size() == 1) {
        job->views.push_back(std::move(view));
      } else {
        const auto first = view.begin() + job->first_sample;
        job->views.emplace_back(first, first + job->samples.size());
      }
    }
    for (Job::Tiles& tiles : job->tiles) group_by_format(tiles.all);
  }
  return jobs;
}

}  // namespace filmstrip
