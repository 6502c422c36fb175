// Moves a map, such as a mask or a depth image: each pixel takes the nearest one, unchanged.
#pragma once

#include <algorithm>
#include <vector>

#include "steps/spatial.h"

namespace filmstrip::steps {

template <typename Value>
struct Map {
  Value* values;
  int width, height;
};

struct MapMove {
  double homography[9];  // output to input
  Box<double> visible;   // with a constant border, what lands outside it is fill
  Border border;

  // The pixel at a position along one axis, or -1 for fill.
  int index(int axis, double position, int length) const {
    const double low = axis ? visible.y0 : visible.x0, high = axis ? visible.y1 : visible.x1;
    if (border == Border::kConstant && !(position >= low && position < high)) return -1;
    position += kNearestNudge;
    if (position >= 0 && position < length) return static_cast<int>(position);
    return portable::within<float>(border, length, std::floor(position));
  }

  double project(int row, int x, int y) const {
    const double* h = homography + 3 * row;
    return h[0] * (x + 0.5) + (h[1] * (y + 0.5) + h[2]);
  }
};

template <typename From, typename To>
void move_map(const MapMove& move, Map<const From> input, To fill, Map<To> output) {
  const double* h = move.homography;
  const bool upright = h[1] == 0 && h[3] == 0 && h[6] == 0 && h[7] == 0 && h[8] == 1;
  std::vector<int> columns(upright ? output.width : 0);
  for (size_t x = 0; x < columns.size(); ++x) {
    columns[x] = move.index(0, move.project(0, x, 0), input.width);
  }
  const auto at = [&](int column, int row) -> To {
    return (column | row) < 0 ? fill
                              : input.values[static_cast<size_t>(row) * input.width + column];
  };
  for (int y = 0; y < output.height; ++y) {
    To* const to = output.values + static_cast<size_t>(y) * output.width;
    if (upright) {
      const int row = move.index(1, move.project(1, 0, y), input.height);
      std::transform(columns.begin(), columns.end(), to, [&](int x) { return at(x, row); });
      continue;
    }
    for (int x = 0; x < output.width; ++x) {
      const double depth = move.project(2, x, y);
      to[x] = depth <= 0 ? fill
                         : at(move.index(0, move.project(0, x, y) / depth, input.width),
                              move.index(1, move.project(1, x, y) / depth, input.height));
    }
  }
}

}  // namespace filmstrip::steps
