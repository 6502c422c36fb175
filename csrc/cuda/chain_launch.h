// The one launch that runs any number of chains, and the memory that it needs.
#pragma once

#include <vector>

#include "cuda/kernels.h"

namespace filmstrip::cuda {

class ChainLaunch {
 public:
  // No chain is empty. Their steps must outlive `write_table`.
  explicit ChainLaunch(std::vector<steps::Chain> chains);

  size_t table_bytes() const { return table_bytes_; }
  size_t scratch_bytes() const;

  // Lays the scratch memory out, and in it the inputs that have no pixels yet. Then writes, at
  // `staged` on the host, the table that must be at `table` on the device for the launch.
  void write_table(uint8_t* staged, const uint8_t* table, uint8_t* scratch);
  const Canvas& input(size_t chain) const { return chains_[chain].input; }
  void launch(const Kernels& kernels, StreamHandle stream) const;

 private:
  std::vector<steps::Chain> chains_;
  size_t table_bytes_ = 0, input_bytes_ = 0;
  int blocks_;
  steps::Scratch scratch_{};
  const uint8_t* table_ = nullptr;
};

}  // namespace filmstrip::cuda
