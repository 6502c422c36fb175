#include "cuda/chain_launch.h"

#include <algorithm>

#include "steps/chains.h"

namespace filmstrip::cuda {
namespace {

// Each block has scratch memory of its own, and runs one chain after another. There are as many
// blocks as fit in the usual bytes. Large images get more, to keep a few blocks at work.
constexpr size_t kUsualBytes = 256 << 20, kMostBytes = 1 << 30;
constexpr size_t kFewBlocks = 16, kMostBlocks = 1024;
constexpr size_t kLead = 2 * steps::kCanvasSlack;  // which keeps canvases on whole cache lines

size_t step_bytes(const steps::Chain& chain) {
  return reinterpret_cast<const uint8_t*>(chain.end) -
         reinterpret_cast<const uint8_t*>(chain.first);
}

}  // namespace

ChainLaunch::ChainLaunch(std::vector<steps::Chain> chains) : chains_(std::move(chains)) {
  for (const steps::Chain& chain : chains_) {
    table_bytes_ += sizeof chain + step_bytes(chain);
    if (!chain.input.pixels) input_bytes_ += steps::room_for(chain.input);
    scratch_.room = std::max(scratch_.room, steps::scratch_room(chain));
  }
  const size_t block_bytes = std::max<size_t>(2 * scratch_.room, 1);
  const size_t fewest = std::clamp<size_t>(kMostBytes / block_bytes, 1, kFewBlocks);
  blocks_ = std::min(std::clamp(kUsualBytes / block_bytes, fewest, kMostBlocks), chains_.size());
}

size_t ChainLaunch::scratch_bytes() const {
  return kLead + input_bytes_ + 2 * scratch_.room * blocks_;
}

void ChainLaunch::write_table(uint8_t* staged, const uint8_t* table, uint8_t* scratch) {
  uint8_t* free = scratch + kLead;
  size_t offset = chains_.size() * sizeof(steps::Chain);
  for (size_t i = 0; i < chains_.size(); ++i) {
    steps::Chain& chain = chains_[i];
    if (!chain.input.pixels) {
      chain.input.pixels = free;
      free += steps::room_for(chain.input);
    }
    steps::Chain sent = chain;
    sent.first = reinterpret_cast<const steps::Step*>(table + offset);
    memcpy(staged + offset, chain.first, step_bytes(chain));
    offset += step_bytes(chain);
    sent.end = reinterpret_cast<const steps::Step*>(table + offset);
    memcpy(staged + i * sizeof sent, &sent, sizeof sent);
  }
  table_ = table;
  scratch_.memory = free;
}

void ChainLaunch::launch(const Kernels& kernels, StreamHandle stream) const {
  kernels.run_chains(reinterpret_cast<const steps::Chain*>(table_), chains_.size(), scratch_,
                     blocks_, stream);
}

}  // namespace filmstrip::cuda
