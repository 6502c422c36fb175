#include "pipeline/cpu_backend.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/errors.h"
#include "hevc/splice.h"
#include "io/system.h"
#include "pipeline/place.h"
#include "pipeline/software.h"
#include "steps/cpu.h"
#include "warp/cpu.h"

namespace filmstrip {
namespace {

// Pages are committed as they are first written, so an ample store or cache costs nothing.
Memory allocate_host(size_t bytes) {
  const size_t size = bytes + kPictureSlack;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    throw DeviceError("cannot reserve " + std::to_string(bytes) + " bytes for decoded pictures");
  }
  os::allow_huge_pages(memory, size);
  return {static_cast<uint8_t*>(memory), [size](uint8_t* pages) { munmap(pages, size); }};
}

class CpuDecoder final : public Decoder {
 public:
  explicit CpuDecoder(InstructionSet set) : decoder_(set) {}

  Limits limits(const hevc::TileFormat&) const override { return kSoftwareLimits; }
  bool has_room() const override { return decoder_.has_room(); }
  void start(Strip strip) override { decoder_.start(strip); }

  std::optional<Strip> advance() override {
    if (const Tile* tile = decoder_.decode_next()) place(decoder_.frame(), tile->placement);
    return decoder_.take_finished();
  }

 private:
  TileDecoder decoder_;
};

class LosslessDecoder final : public Decoder {
 public:
  explicit LosslessDecoder(InstructionSet set) : kernel_(lossless::decoder_for(set)) {}

  // A tiny image takes less time than scheduling it would, so a dozen go together.
  Limits limits(const hevc::TileFormat&) const override {
    return {kSoftwareLimits.tiles, SIZE_MAX, 32 << 10};
  }
  bool has_room() const override { return !decoded_; }

  void start(Strip strip) override {
    for (Tile& tile : strip) decode_lossless(kernel_, tile, tile.placement.picture);
    decoded_ = strip;
  }

  std::optional<Strip> advance() override { return std::exchange(decoded_, std::nullopt); }

 private:
  const lossless::Kernel kernel_;
  std::optional<Strip> decoded_;
};

class CpuWarper final : public Warper {
 public:
  explicit CpuWarper(InstructionSet set) : warp_(warp_kernel(set)), steps_(set) {}

  void launch(const Views& views, size_t first, size_t last) override {
    for (const auto& view : views) {
      for (size_t i = first; i < last; ++i) render(view[i]);
    }
  }

 private:
  void render(Rendition rendition) {
    Warp& warp = rendition.warp;
    steps::Chain& chain = rendition.chain;
    if (chain.empty()) return warp_(warp);
    steps_.place_input(chain);
    warp.output = chain.input;
    warp_(warp);
    steps_.run(chain);
  }

  CpuKernel warp_;
  steps::CpuRunner steps_;
};

class IdleWarper final : public Warper {
  void launch(const Views&, size_t, size_t) override {}
};

class SpliceOnlyDecoder final : public Decoder {
 public:
  SpliceOnlyDecoder(const Formats& formats, int rows) {
    for (const auto* format : formats) splicers_.try_emplace(format, *format, rows);
  }

  Limits limits(const hevc::TileFormat& format) const override {
    const hevc::Splicer& splicer = splicers_.at(&format);
    return {static_cast<size_t>(splicer.capacity()), splicer.byte_budget(), SIZE_MAX};
  }

  bool has_room() const override { return !spliced_; }

  void start(Strip strip) override {
    splice(splicers_.at(strip.format), strip);
    spliced_ = strip;
  }

  std::optional<Strip> advance() override { return std::exchange(spliced_, std::nullopt); }

 private:
  std::map<const hevc::TileFormat*, hevc::Splicer> splicers_;
  std::optional<Strip> spliced_;
};

}  // namespace

Backend cpu_backend(int threads, InstructionSet set) {
  Backend::Role role;
  role.decoders[kH265] = [set](const Formats&) { return std::make_unique<CpuDecoder>(set); };
  role.decoders[kLossless] = [set](const Formats&) {
    return std::make_unique<LosslessDecoder>(set);
  };
  role.warper = [set] { return std::make_unique<CpuWarper>(set); };
  return {allocate_host, std::vector(std::max(threads, 1), role), false, threads > 0};
}

Backend splice_only_backend(int threads, int strip_rows) {
  Backend::Role role = cpu_backend(0, instruction_set(instruction_set_names()[0])).roles[0];
  role.decoders[kH265] = [strip_rows](const Formats& formats) {
    return std::make_unique<SpliceOnlyDecoder>(formats, strip_rows);
  };
  role.warper = [] { return std::make_unique<IdleWarper>(); };
  return {allocate_host, std::vector(std::max(threads, 1), role), true, threads > 0};
}

}  // namespace filmstrip
