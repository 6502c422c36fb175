// Steps: what is done to a view after its warp, as plain data for the host and the CUDA kernels.
//
// Each sample has a chain of its own. A chain runs in passes, each of which reads one canvas and
// writes another: any step, and then all that follow it and need only their own pixel.
#pragma once

#include "warp/sampling.h"

namespace filmstrip::steps {

// What each takes as its numbers is in python/filmstrip/transforms/_steps/operations.py.
enum class Operation : uint8_t {
  // These need only their own pixel.
  kBrightness,
  kSaturation,
  kHue,
  kShiftHsv,
  kGrey,
  kMatrix,
  kRescale,
  kInvert,
  kSolarize,
  kLiftShadows,
  kPosterize,
  kGamma,
  kNoise,
  kErase,
  kEraseWithNoise,
  // These also need a measurement of the whole image.
  kContrast,
  kAutocontrast,
  kEqualize,
  // These read other pixels.
  kSharpen,
  kBlurDown,
  kBlurAcross,
  // These do too, and set the size.
  kResizeDown,
  kResizeAcross,
  kWarp,
};

FILMSTRIP_SHARED bool is_pointwise(Operation each) { return each < Operation::kContrast; }
FILMSTRIP_SHARED bool is_spatial(Operation each) { return each >= Operation::kSharpen; }
FILMSTRIP_SHARED bool is_measured(Operation each) {
  return !is_pointwise(each) && !is_spatial(each);
}
FILMSTRIP_SHARED bool sets_size(Operation each) { return each >= Operation::kResizeDown; }

// How a pixel's grey is rounded: not at all, as by PIL, or as by torchvision for tensors of bytes.
enum class Grey : uint8_t { kExact, kRounded, kTruncated };

// What lies beyond the image: a fill, or its own pixels in one of torchvision's padding modes.
enum class Border : uint8_t { kConstant, kEdge, kReflect, kSymmetric };

// Its numbers follow it in memory, and after those comes the next step.
struct Step {
  Operation operation;
  Grey grey;
  Filter filter;
  Border border;
  bool bytes;         // its results are whole numbers, and white is 255 and not 1
  int width, height;  // of its result
  int count;          // of its numbers

  FILMSTRIP_SHARED const float* numbers() const { return reinterpret_cast<const float*>(this + 1); }
  FILMSTRIP_SHARED const Step* next() const {
    return reinterpret_cast<const Step*>(numbers() + count);
  }
  FILMSTRIP_SHARED float white() const { return bytes ? 255 : 1; }
};

// Kernels may read, and ignore, this many bytes before and after a canvas.
constexpr size_t kCanvasSlack = 64;

// Steps read planes of bytes or of float32.
FILMSTRIP_SHARED Canvas readable_canvas(bool bytes, int width, int height, void* pixels) {
  return {bytes ? Element::kUint8 : Element::kFloat32, false, true, width, height, pixels};
}

// What a canvas takes of some scratch memory, in whole cache lines. Slack comes before the first.
FILMSTRIP_SHARED size_t room_for(const Canvas& canvas) {
  return (canvas.bytes() + kCanvasSlack + 127) / 128 * 128;
}

struct Chain {
  Canvas input, output;
  const Step *first, *end;

  FILMSTRIP_SHARED bool empty() const { return first == end; }
};

// Two areas, which the passes of a chain write in turn. The chain's input may lie in the first.
struct Scratch {
  uint8_t* memory;
  size_t room;  // of each
};

class Pass {
 public:
  // The first of a chain that is not empty.
  FILMSTRIP_SHARED Pass(const Chain& chain, Scratch scratch)
      : input(chain.input),
        output(chain.input),
        first(chain.first),
        end(chain.first),
        chain_(chain),
        scratch_(scratch) {
    advance();
  }

  // Becomes the next pass, if there is one.
  FILMSTRIP_SHARED bool advance() {
    if (end == chain_.end) return false;
    input = output;
    const Step* last = first = end;
    for (end = first->next(); end != chain_.end && is_pointwise(end->operation);
         end = end->next()) {
      last = end;
    }
    uint8_t* const free = scratch_.memory + (input.pixels == scratch_.memory ? scratch_.room : 0);
    output = end == chain_.end ? chain_.output
                               : readable_canvas(last->bytes, last->width, last->height, free);
    return true;
  }

  Canvas input, output;
  const Step *first, *end;

 private:
  const Chain& chain_;
  Scratch scratch_;
};

}  // namespace filmstrip::steps
