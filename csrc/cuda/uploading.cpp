// Tiles are gathered in pinned memory, laid out as NVDEC's surfaces are, in the order in which they
// are decoded. There are two surfaces, so that one waits its turn on a busy GPU while the other
// fills.
#include "cuda/uploading.h"

#include <algorithm>

#include "cuda/placer.h"
#include "pipeline/place.h"
#include "pipeline/software.h"

namespace filmstrip::cuda {
namespace {

constexpr size_t kTiles = kSoftwareAppetite.tiles;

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

  Appetite appetite(const hevc::TileFormat&) const override { return kSoftwareAppetite; }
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

}  // namespace

std::unique_ptr<Decoder> make_uploading_decoder(const Device& device,
                                                const std::vector<const hevc::TileFormat*>& formats,
                                                InstructionSet set) {
  size_t pixels = 0;
  for (const auto* format : formats) {
    pixels = std::max(pixels, static_cast<size_t>(format->width()) * format->height());
  }
  return std::make_unique<UploadingDecoder>(device, pixels, set);
}

}  // namespace filmstrip::cuda
