// Reconstructs a 4x4 block, without a branch. Most blocks are this small.
#pragma once

#include "hevc/decode/vector/scaling.h"
#include "hevc/decode/vector/sites.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// Each four are loaded alone, as they were stored, so that they come straight from the store.
FILMSTRIP_INLINE Row small_references(const uint8_t* frame, const Sites& sites, size_t i) {
  const uint8_t* const above = frame + sites.pixels[i] - Frame::kPitch;
  const RowOfInts found{load<int>(frame + sites.left[i]), load<int>(above),
                        load<int>(frame + sites.third[i]), load<int>(above + 4)};
  return shuffle_bytes(Row(found), load<Row>(small::kTables.substitutes[sites.has[i]]));
}

FILMSTRIP_INLINE Sixteen predict_small(Row references, const small::Prediction& mode) {
  Sixteen sum = load_sixteen(mode.rounding);
  for (int i = 0; i < 2; ++i) {
    const Sixteen pairs = shuffle_bytes(twice(references), load_sixteen(mode.references[i]));
    sum += dot_bytes(pairs, load_sixteen(mode.weights[i]));
  }
  sum += repeat_first_word(mean_of_eight(references)) * load_sixteen(mode.mean_weights);
  return clip_to_byte(sum >> 5);
}

template <int kShift>
FILMSTRIP_INLINE auto half_of_step(Sixteen plain, Sixteen swapped,
                                   const int16_t (&weights)[2][16]) {
  return (dot_words(plain, load_sixteen(weights[0])) +
          dot_words(swapped, load_sixteen(weights[1])) + (1 << (kShift - 1))) >>
         kShift;
}

template <int kShift>
FILMSTRIP_INLINE Sixteen transform_step(Sixteen plain, Sixteen swapped,
                                        const int16_t (&weights)[2][2][16]) {
  return pack_words(half_of_step<kShift>(plain, swapped, weights[0]),
                    half_of_step<kShift>(plain, swapped, weights[1]));
}

// A block that has no levels is given any, and a scale of zero.
FILMSTRIP_INLINE void reconstruct_small(const Block& block, const Levels& levels, int scale,
                                        uint8_t* frame, const Sites& sites, size_t i) {
  const small::Tables& tables = small::kTables;
  const small::Transform& transform = tables.transforms[block.plane];
  Sixteen residual = coefficients<2>(levels, block.scan, scale);
  residual = transform_step<7>(residual, swap_rows(residual), transform.columns);
  residual = transform_step<12>(residual, swap_lanes(residual), transform.rows);

  const Sixteen prediction =
      predict_small(small_references(frame, sites, i), tables.predictions[sites.prediction[i]]);
  const Row bytes = pack_bytes(add_clipped(residual, prediction));
  uint8_t* const pixels = frame + sites.pixels[i];
  store(frame + sites.left[i], RowOfInts(shuffle_bytes(bytes, load<Row>(tables.last_column)))[0]);
  const auto rows = RowOfInts(shuffle_bytes(bytes, load<Row>(tables.raster)));
  for (int y = 0; y < 4; ++y) store(pixels + y * Frame::kPitch, rows[y]);
}

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
