// What the encoder needs from each instruction set. Every form gives the same results.
#pragma once

#include <memory>

#include "base/span.h"
#include "hevc/encode/tuning.h"
#include "image/image.h"

namespace filmstrip::hevc {

// An image as Y, Cb and Cr. Chroma has half the columns and rows, rounded up.
struct YCbCrImage {
  int width(int plane) const { return halved(luma_width, plane > 0); }
  int height(int plane) const { return halved(luma_height, plane > 0); }

  int luma_width = 0, luma_height = 0;
  Bytes planes[3];
};

// A tile on its way through the encoder. Its pixels are its Y, Cb and Cr, end to end.
struct TileTask {
  const uint8_t* pixels;
  uint8_t* reconstruction;  // where to put what a decoder will give, or null
  Bytes nal_unit;           // the slice's data is appended to it
  int most_block_bits;      // of any coding tree block
};

// Codes several tiles of one size at once.
class TileCoder {
 public:
  virtual ~TileCoder() = default;
  virtual void code(TileTask* tasks, int count, int qp) = 0;
};

struct EncoderForm {
  int lanes;  // the most tiles that a coder takes. Fewer take almost as long
  std::unique_ptr<TileCoder> (*make_coder)(int width, int height, const Effort& effort);
  void (*convert)(const Image& from, YCbCrImage& to);
};

namespace avx512 {
extern const EncoderForm kEncoderForm;
}
namespace avx2 {
extern const EncoderForm kEncoderForm;
}
namespace portable {
extern const EncoderForm kEncoderForm;
}

}  // namespace filmstrip::hevc
