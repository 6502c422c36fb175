#include "pipeline/cpu_backend.h"

#include <sys/mman.h>

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "hevc/splice.h"
#include "pipeline/software.h"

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
  madvise(memory, size, MADV_HUGEPAGE);
  return {static_cast<uint8_t*>(memory), [size](uint8_t* pages) { munmap(pages, size); }};
}

class CpuDecoder final : public Decoder {
 public:
  Appetite appetite(const hevc::TileFormat&) const override { return kSoftwareAppetite; }

  void start(Strip strip) override {
    for (Tile& tile : strip) {
      if (!tile.damage) decoder_.decode(tile, tile.placement);
    }
  }

 private:
  TileDecoder decoder_;
};

class CpuWarper final : public Warper {
 public:
  explicit CpuWarper(CpuKernel kernel) : kernel_(kernel) {}

  void launch(const Views& views, size_t first, size_t last) override {
    for (const auto& warps : views) std::for_each(&warps[first], warps.data() + last, kernel_);
  }

 private:
  CpuKernel kernel_;
};

class SpliceOnlyDecoder final : public Decoder {
 public:
  SpliceOnlyDecoder(const std::vector<const hevc::TileFormat*>& formats, int rows) {
    for (const auto* format : formats) splicers_.try_emplace(format, *format, rows);
  }

  Appetite appetite(const hevc::TileFormat& format) const override {
    const hevc::Splicer& splicer = splicers_.at(&format);
    return {static_cast<size_t>(splicer.capacity()), splicer.byte_budget(), false};
  }

  void start(Strip strip) override { splice(splicers_.at(strip.format), strip); }

 private:
  std::map<const hevc::TileFormat*, hevc::Splicer> splicers_;
};

}  // namespace

Backend cpu_backend(int threads, CpuKernel kernel) {
  const Backend::Role role{[](const auto&) { return std::make_unique<CpuDecoder>(); },
                           [kernel] { return std::make_unique<CpuWarper>(kernel); }};
  return {allocate_host, std::vector(std::max(threads, 1), role), false, threads > 0};
}

Backend splice_only_backend(int threads, int strip_rows) {
  const Backend::Role role{[strip_rows](const auto& formats) {
                             return std::make_unique<SpliceOnlyDecoder>(formats, strip_rows);
                           },
                           [] { return std::make_unique<CpuWarper>([](const Warp&) {}); }};
  return {allocate_host, std::vector(std::max(threads, 1), role), true, threads > 0};
}

}  // namespace filmstrip
