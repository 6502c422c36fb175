#include "steps/mixing.h"

#include <vector>

namespace filmstrip::steps {
namespace {

// It goes backwards through the batch, so that each plane is still in the cache when its turn
// comes.
template <typename Value>
void mix_plane(const Mix mix, int channel) {
  const auto corner = [&](int sample) {
    return static_cast<Value*>(mix.first.after(sample).pixels) +
           mix.first.index(channel, mix.box.x0, mix.box.y0);
  };
  const size_t pitch = mix.first.width, width = mix.box.width();
  const size_t span = (mix.box.height() - 1) * pitch + width;
  const std::vector<Value> last(corner(mix.samples - 1), corner(mix.samples - 1) + span);
  for (int sample = mix.samples - 1; sample >= 0; --sample) {
    Value* const own = corner(sample);
    const Value* const before = sample > 0 ? corner(sample - 1) : last.data();
    for (size_t row = 0; row < span; row += pitch) {
      for (size_t i = row; i < row + width; ++i) own[i] = mix.blend(own[i], before[i]);
    }
  }
}

}  // namespace

void mix(const Mix& mix) {
  const auto plane = mix.first.element == Element::kUint8 ? mix_plane<uint8_t> : mix_plane<float>;
  for (int channel = 0; channel < 3; ++channel) plane(mix, channel);
}

}  // namespace filmstrip::steps
