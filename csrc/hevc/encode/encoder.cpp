#include "hevc/encode/encoder.h"

#include <cstring>

#include "hevc/slice_header.h"
#include "hevc/splice.h"

namespace filmstrip::hevc {
namespace {

const Effort& effort_named(const std::string& name) {
  std::string names;
  for (const Effort& effort : kEfforts) {
    if (name == effort.name) return effort;
    names += (names.empty() ? "" : ", ") + std::string(effort.name);
  }
  throw ArgumentError("there is no effort '" + name + "', only: " + names);
}

const EncoderForm& form_for([[maybe_unused]] InstructionSet set) {
#ifdef __x86_64__
  if (set == InstructionSet::kAvx512) return avx512::kEncoderForm;
  if (set == InstructionSet::kAvx2) return avx2::kEncoderForm;
#endif
  return portable::kEncoderForm;
}

size_t tiles_along(int pixels, int side) { return (static_cast<size_t>(pixels) + side - 1) / side; }

}  // namespace

Encoder::Encoder(int tile_width, int tile_height, int qp, const std::string& effort,
                 InstructionSet set, int max_block_bits)
    : width_(tile_width),
      height_(tile_height),
      qp_(qp),
      max_block_bits_(max_block_bits),
      effort_(effort_named(effort)),
      form_(form_for(set)) {
  for (const int side : {width_, height_}) {
    if (side < kBlock || side > kMaxTileSide || side % kBlock != 0) {
      throw ArgumentError("a tile's sides must be multiples of 32, up to 512, not " +
                          std::to_string(side));
    }
  }
  if (qp < kMinQp || qp > kMaxQp)
    throw ArgumentError("qp must be from 10 to 51, not " + std::to_string(qp));
  parameter_sets_ = make_parameter_sets(width_, height_);
  filler_ = encode_tiles(Bytes(tile_bytes(), 128), nullptr)[0];
  // A strip of any height has at least this much room.
  max_tile_bytes_ = Splicer::least_byte_budget(TileFormat(parameter_sets_, filler_));
}

std::vector<std::vector<Bytes>> Encoder::encode(Span<Input> images) const {
  const auto coder = form_.make_coder(width_, height_, effort_);
  YCbCrImage planes;
  Bytes pixels(form_.lanes * tile_bytes());
  size_t filled = 0;
  std::vector<Bytes> tiles;
  for (const Input& image : images) {
    form_.convert(image.rgb, planes);
    for (size_t index = 0; index < tile_count(image); ++index) {
      cut_tile(planes, image.transposed, index, &pixels[filled]);
      filled = (filled + tile_bytes()) % pixels.size();
      if (filled == 0) append_tiles(*coder, pixels, nullptr, tiles);
    }
  }
  append_tiles(*coder, {pixels.data(), filled}, nullptr, tiles);

  std::vector<std::vector<Bytes>> by_image;
  auto next = std::make_move_iterator(tiles.begin());
  for (const Input& image : images) {
    by_image.emplace_back(next, next + tile_count(image));
    next += tile_count(image);
  }
  return by_image;
}

Bytes Encoder::cut(const Input& image) const {
  YCbCrImage planes;
  form_.convert(image.rgb, planes);
  Bytes pixels(tile_count(image) * tile_bytes());
  for (size_t index = 0; index < tile_count(image); ++index)
    cut_tile(planes, image.transposed, index, &pixels[index * tile_bytes()]);
  return pixels;
}

std::vector<Bytes> Encoder::encode_tiles(ByteSpan pixels, uint8_t* reconstruction) const {
  std::vector<Bytes> tiles;
  append_tiles(*form_.make_coder(width_, height_, effort_), pixels, reconstruction, tiles);
  return tiles;
}

size_t Encoder::tile_count(const Input& image) const {
  const auto [pixels, width, height, pixel_bytes] = image.rgb;
  return image.transposed ? tiles_along(height, width_) * tiles_along(width, height_)
                          : tiles_along(width, width_) * tiles_along(height, height_);
}

// Where the tile reaches beyond the image, the image's edge is repeated.
void Encoder::cut_tile(const YCbCrImage& planes, bool transposed, size_t index, uint8_t* to) const {
  const size_t columns = tiles_along(transposed ? planes.height(0) : planes.width(0), width_);
  for (int plane = 0; plane < 3; ++plane) {
    const size_t width = width_ >> (plane > 0), height = height_ >> (plane > 0);
    const size_t left = index % columns * width, top = index / columns * height;
    const size_t pitch = planes.width(plane);
    size_t across = pitch, down = planes.height(plane);
    if (transposed) std::swap(across, down);
    const size_t inside = std::min(width, across - left);
    const uint8_t* const from = planes.planes[plane].data();
    for (size_t row = top; row < top + height; ++row, to += width) {
      const size_t y = std::min(row, down - 1);
      if (transposed) {
        for (size_t x = 0; x < inside; ++x) to[x] = from[(left + x) * pitch + y];
      } else {
        std::memcpy(to, from + y * pitch + left, inside);
      }
      std::memset(to + inside, to[inside - 1], width - inside);
    }
  }
}

void Encoder::append_tiles(TileCoder& coder, ByteSpan pixels, uint8_t* reconstruction,
                           std::vector<Bytes>& tiles) const {
  for (size_t at = 0; at < pixels.size();) {
    std::vector<TileTask> tasks;
    for (int lane = 0; lane < form_.lanes && at < pixels.size(); ++lane, at += tile_bytes())
      tasks.push_back({&pixels[at], reconstruction ? reconstruction + at : nullptr, {}, 0});
    code_within_limits(coder, tasks, qp_);
    for (TileTask& task : tasks) tiles.push_back(std::move(task.nal_unit));
  }
}

void Encoder::code_within_limits(TileCoder& coder, std::vector<TileTask>& tasks, int qp) const {
  for (TileTask& task : tasks) task.nal_unit = make_slice_header(qp);
  coder.code(tasks.data(), static_cast<int>(tasks.size()), qp);

  const auto too_large = [&](const TileTask& task) {
    return task.most_block_bits > max_block_bits_ || task.nal_unit.size() > max_tile_bytes_;
  };
  std::vector<TileTask> again;
  std::copy_if(tasks.begin(), tasks.end(), std::back_inserter(again), too_large);
  if (again.empty()) return;
  if (qp == kMaxQp) throw ArgumentError("a block takes too many bits at any QP");
  code_within_limits(coder, again, qp + 1);
  auto next = again.begin();
  for (TileTask& task : tasks) {
    if (too_large(task)) task = std::move(*next++);
  }
}

}  // namespace filmstrip::hevc
