#include "cuda/warper.h"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

#include "cuda/chain_launch.h"
#include "warp/plan.h"

namespace filmstrip::cuda {
namespace {

// A job takes a launch for each final size, filter and geometry, and one more for all its steps.
class CudaWarper final : public Warper {
 public:
  CudaWarper(std::shared_ptr<Device> device, StreamHandle stream)
      : device_(std::move(device)),
        scope_(*device_),
        stream_(stream),
        warps_(kMaxJobWarps * sizeof(Warp)),
        fence_(stream) {}

  void launch(const Views& views, size_t first, size_t last) override {
    std::vector<steps::Chain> chains;
    for (const auto& samples : views) {
      for (size_t i = first; i < last; ++i) {
        if (!samples[i].chain.empty()) chains.push_back(samples[i].chain);
      }
    }
    const bool has_steps = !chains.empty();
    ChainLaunch steps(std::move(chains));
    if (has_steps) send(steps);
    launch_warps(views, first, last, steps);
    if (has_steps) steps.launch(device_->kernels(), stream_);
    fence_.mark();
  }

  void finish() override { fence_.wait(); }

 private:
  // Freeing memory waits for the whole device, so what is outgrown is kept, and sizes double.
  void send(ChainLaunch& steps) {
    if (steps.table_bytes() > table_bytes_) {
      const size_t bytes = 2 * steps.table_bytes() + (1 << 20);
      tables_.emplace_back(bytes);
      table_bytes_ = bytes;
    }
    if (steps.scratch_bytes() > scratch_bytes_) {
      const size_t bytes = std::max(2 * scratch_bytes_, steps.scratch_bytes() / 4 * 5 + (16 << 20));
      scratches_.push_back(allocate(device_, bytes));
      scratch_bytes_ = bytes;
    }
    const Upload& table = tables_.back();
    steps.write_table(table.host<uint8_t>(), table.device<uint8_t>(), scratches_.back().get());
    table.send<uint8_t>(steps.table_bytes(), stream_);
  }

  void launch_warps(const Views& views, size_t first, size_t last, const ChainLaunch& steps) {
    std::map<std::tuple<int, int, Filter, bool>, std::vector<Warp>> groups;
    size_t chain = 0;
    for (const auto& samples : views) {
      for (size_t i = first; i < last; ++i) {
        Warp warp = samples[i].warp;
        if (!samples[i].chain.empty()) warp.output = steps.input(chain++);
        const Canvas& final = samples[i].chain.output;
        groups[{final.width, final.height, warp.filter, is_axis_aligned(warp)}].push_back(warp);
      }
    }
    Warp* end = warps_.host<Warp>();
    for (const auto& [_, warps] : groups) end = std::copy(warps.begin(), warps.end(), end);
    const Warp* sent = warps_.send<Warp>(end - warps_.host<Warp>(), stream_);
    for (const auto& [_, warps] : groups) {
      device_->kernels().warp(warps, sent, stream_);
      sent += warps.size();
    }
  }

  std::shared_ptr<Device> device_;
  Device::Scope scope_;
  StreamHandle stream_;
  Upload warps_;
  std::deque<Upload> tables_;
  std::vector<Memory> scratches_;
  size_t table_bytes_ = 0, scratch_bytes_ = 0;
  Fence fence_;
};

}  // namespace

std::unique_ptr<Warper> make_warper(std::shared_ptr<Device> device, StreamHandle stream) {
  return std::make_unique<CudaWarper>(std::move(device), stream);
}

}  // namespace filmstrip::cuda
