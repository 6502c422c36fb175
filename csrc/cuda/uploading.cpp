// Tiles are gathered in pinned memory, sent in one copy, and put in their places by one kernel. A
// decoder has two such buffers, so that one waits its turn on a busy GPU while the other fills.
#include "cuda/uploading.h"

#include <algorithm>

#include "cuda/placer.h"
#include "pipeline/place.h"
#include "pipeline/software.h"

namespace filmstrip::cuda {
namespace {

constexpr size_t kTiles = kSoftwareLimits.tiles;

// H.265 tiles, laid out as NVDEC's surfaces are, in the order in which they are decoded.
class Staging {
 public:
  Staging(const Device& device, StreamHandle stream, size_t tile_pixels)
      : stream_(stream), pixels_(kTiles * tile_pixels / 2 * 3), placer_(device, stream, kTiles) {}

  bool takes(const Tile& tile) const {
    return placements_.empty() || (placements_.size() < kTiles && format_ == tile.format);
  }

  void add(const Tile& tile, const hevc::Frame& frame) {
    format_ = tile.format;
    const Box<int> part = wanted_part(tile.placement);
    const int top = static_cast<int>(placements_.size()) * format_->height();
    place(frame, {surface(), {0, top, part.width(), top + part.height()}, false});
    placements_.push_back(tile.placement);
  }

  void send() {
    if (placements_.empty()) return;
    const Picture all = surface();
    const size_t luma_bytes = all.pitch() * format_->height() * placements_.size();
    const uint8_t* luma = pixels_.send<uint8_t>(luma_bytes, stream_);
    const uint8_t* chroma =
        pixels_.send<uint8_t>(luma_bytes / 2, stream_, all.chroma(0, 0) - all.pixels);
    placer_.start({luma, chroma, all.pitch(), format_->height()}, placements_);
  }

  // For what was sent. It is then empty.
  void wait() {
    if (!placements_.empty()) placer_.wait();
    placements_.clear();
  }

  std::vector<Strip> strips;  // those whose last tiles are here, or were sent before

 private:
  Picture surface() const {
    const int width = format_->width(), rows = static_cast<int>(kTiles) * format_->height();
    return {pixels_.host<uint8_t>(), {0, 0, width, rows}, width, rows};
  }

  StreamHandle stream_;
  const hevc::TileFormat* format_ = nullptr;
  std::vector<Placement> placements_;
  Upload pixels_;
  Placer placer_;
};

class UploadingDecoder final : public Decoder {
 public:
  UploadingDecoder(const Device& device, size_t tile_pixels, InstructionSet set)
      : scope_(device),
        decoder_(set),
        surfaces_{{device, device.upload_stream(), tile_pixels},
                  {device, device.upload_stream(), tile_pixels}} {}

  Limits limits(const hevc::TileFormat&) const override { return kSoftwareLimits; }
  bool has_room() const override { return decoder_.has_room(); }
  void start(Strip strip) override { decoder_.start(strip); }

  std::optional<Strip> advance() override {
    if (in_store_.empty()) decoder_.idle() ? swap_surfaces() : decode_tile();
    if (in_store_.empty()) return std::nullopt;
    const Strip strip = in_store_.back();
    in_store_.pop_back();
    return strip;
  }

 private:
  void decode_tile() {
    if (const Tile* tile = decoder_.decode_next()) {
      if (!filling_->takes(*tile)) swap_surfaces();
      filling_->add(*tile, decoder_.frame());
    }
    while (const auto strip = decoder_.take_finished()) filling_->strips.push_back(*strip);
    if (!filling_->strips.empty()) swap_surfaces();
  }

  void swap_surfaces() {
    filling_->send();
    std::swap(filling_, sent_);
    filling_->wait();
    in_store_.insert(in_store_.end(), filling_->strips.begin(), filling_->strips.end());
    filling_->strips.clear();
  }

  Device::Scope scope_;
  TileDecoder decoder_;
  std::vector<Strip> in_store_;
  Staging surfaces_[2], *filling_ = &surfaces_[0], *sent_ = &surfaces_[1];
};

// The lossless tiles of one strip, end to end, after the table of their copies.
class RgbStaging {
 public:
  RgbStaging(const Device& device, size_t tile_pixels)
      : device_(device),
        upload_(kTableBytes + kTiles * tile_pixels * 3),
        fence_(device.upload_stream()) {}

  void start(Strip tiles, lossless::Kernel kernel) {
    strip = tiles;
    size_t count = 0, bytes = kTableBytes;
    int width = 0, height = 0;
    for (Tile& tile : strip) {
      Picture staged = tile.placement.picture;
      staged.region = tile.placement.box;
      staged.pixels = upload_.host<uint8_t>() + bytes;
      if (!decode_lossless(kernel, tile, staged)) continue;
      staged.pixels = const_cast<uint8_t*>(upload_.device<uint8_t>()) + bytes;
      upload_.host<TileCopy>()[count++] = {staged, tile.placement.picture};
      bytes += staged.bytes();
      width = std::max(width, staged.region.width());
      height = std::max(height, staged.region.height());
    }
    if (count > 0) {
      const StreamHandle stream = device_.upload_stream();
      upload_.send<uint8_t>(bytes, stream);
      device_.kernels().copy_tiles(upload_.device<TileCopy>(), count, width, height, stream);
    }
    fence_.mark();
  }

  void wait() { fence_.wait(); }

  Strip strip;

 private:
  static constexpr size_t kTableBytes = kTiles * sizeof(TileCopy);

  const Device& device_;
  Upload upload_;
  Fence fence_;
};

class LosslessUploader final : public Decoder {
 public:
  LosslessUploader(const Device& device, size_t tile_pixels, InstructionSet set)
      : scope_(device),
        kernel_(lossless::decoder_for(set)),
        buffers_{{device, tile_pixels}, {device, tile_pixels}} {}

  Limits limits(const hevc::TileFormat&) const override { return {kTiles, SIZE_MAX, SIZE_MAX}; }
  bool has_room() const override { return started_ - finished_ < 2; }
  void start(Strip strip) override { buffers_[started_++ % 2].start(strip, kernel_); }

  std::optional<Strip> advance() override {
    RgbStaging& oldest = buffers_[finished_++ % 2];
    oldest.wait();
    return oldest.strip;
  }

 private:
  Device::Scope scope_;
  const lossless::Kernel kernel_;
  RgbStaging buffers_[2];
  size_t started_ = 0, finished_ = 0;
};

size_t largest_tile(const Formats& formats) {
  size_t pixels = 0;
  for (const auto* format : formats) {
    pixels = std::max(pixels, static_cast<size_t>(format->width()) * format->height());
  }
  return pixels;
}

}  // namespace

std::unique_ptr<Decoder> make_uploading_decoder(const Device& device, const Formats& formats,
                                                InstructionSet set) {
  return std::make_unique<UploadingDecoder>(device, largest_tile(formats), set);
}

std::unique_ptr<Decoder> make_lossless_uploader(const Device& device, const Formats& formats,
                                                InstructionSet set) {
  return std::make_unique<LosslessUploader>(device, largest_tile(formats), set);
}

}  // namespace filmstrip::cuda
