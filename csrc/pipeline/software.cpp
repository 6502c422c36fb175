#include "pipeline/software.h"

#include <algorithm>
#include <functional>

namespace filmstrip {

bool decode_lossless(lossless::Kernel kernel, Tile& tile, const Picture& picture) {
  static_assert(hevc::kMaxTileSide <= lossless::kMaxWidth);
  const Box<int>& box = tile.placement.box;
  const int width = std::min(tile.format->width(), picture.width - box.x0);
  const int height = std::min(tile.format->height(), picture.height - box.y0);
  if (!tile.damage && !kernel(tile.bytes, width, height, {picture, box, false})) {
    tile.damage = lossless::kInvalidTile;
  }
  return !tile.damage;
}

TileDecoder::TileDecoder(InstructionSet set)
    : stages_(hevc::stages_for(set)), parser_(stages_.make_parser()) {}

void TileDecoder::start(Strip strip) {
  frame_.reserve(strip.format->height());
  Progress& progress = strips_.emplace_back(Progress{strip, 0});
  for (Tile& tile : strip) {
    if (tile.damage) continue;
    const Box<int> part = wanted_part(tile.placement);
    try {
      waiting_.emplace_back(*strip.format, tile.bytes, part.width(), part.height()).tag = &tile;
      ++progress.tiles_left;
    } catch (const FormatError&) {
      tile.damage = hevc::kInvalidTile;
    }
  }
}

Tile* TileDecoder::decode_next() {
  for (; !waiting_.empty() && parsing_ < parser_->capacity(); waiting_.pop_front(), ++parsing_) {
    parser_->add(std::move(waiting_.front()));
  }
  if (parsing_ == 0) return nullptr;
  const hevc::ParsedTile& parsed = parser_->next();
  --parsing_;

  Tile* const tile = static_cast<Tile*>(parsed.slice.tag);
  for (auto& [strip, tiles_left] : strips_) {
    tiles_left -= !std::less<>()(tile, strip.first) && std::less<>()(tile, strip.last);
  }
  tile->damage = parsed.fault;
  if (tile->damage) return nullptr;
  stages_.reconstruct(parsed, frame_);
  return tile;
}

std::optional<Strip> TileDecoder::take_finished() {
  const auto finished = std::find_if(strips_.begin(), strips_.end(),
                                     [](const Progress& each) { return each.tiles_left == 0; });
  if (finished == strips_.end()) return std::nullopt;
  const Strip strip = finished->strip;
  strips_.erase(finished);
  return strip;
}

}  // namespace filmstrip
