// The video parser. Like NVIDIA's, it picks surfaces blindly and ignores what it cannot read.
#include <algorithm>
#include <utility>

#include "libcuda/entry.h"
#include "libnvcuvid/in_use.h"
#include "libnvcuvid/structs.h"
#include "libnvcuvid/syntax.h"

namespace standin {
namespace {

constexpr uint64_t kEndOfStream = 1, kEndOfPicture = 8, kKnownPacketFlags = 31;
constexpr int kMainProfile = 1;

class Parser {
 public:
  Parser(int device, const ParserSettings& settings)
      : device(device), settings_(settings), surfaces_(settings.decode_surfaces) {}

  void parse(const Packet& packet) {
    int pictures = 0;
    for (Unit& unit : split_units(packet.data, packet.bytes)) {
      if (!unit.is_slice() || unit.starts_picture()) finish_picture();
      pictures += unit.starts_picture();
      require(pictures <= 1, "is given several pictures in one packet");
      if (unit.is_slice()) {
        slices_.push_back(std::move(unit));
      } else if (unit.type() <= kPictureParameters) {
        parameter_sets_[unit.type()] = unit;
      }
    }
    // Otherwise only the next packet shows that this picture is whole.
    if (packet.flags & (kEndOfPicture | kEndOfStream)) finish_picture();
  }

  const int device;
  bool in_use = false;

 private:
  template <typename Argument>
  int call_back(int (*callback)(void*, Argument*), Argument argument) const {
    if (!callback) return 1;
    const Unlocked unlocked;
    try {
      return callback(settings_.user, &argument);
    } catch (...) {
      throw Violation("lets an exception cross a callback");
    }
  }

  void callback_failed() const {
    constexpr int kUnknown = 999;
    if (!setting("hostile_parser")) throw Refusal{kUnknown};
  }

  bool announce(const Sequence& sequence) {
    if (sequence.width == width_ && sequence.height == height_) return true;
    require(sequence.profile == kMainProfile, "is given a profile other than Main");
    require(!sequence.cropped, "is given a cropped sequence");
    VideoFormat format{};
    format.codec = kHevc;
    format.progressive = 1;
    format.min_surfaces = setting("min_surfaces");
    format.width = (sequence.width + 15) / 16 * 16;
    format.height = (sequence.height + 15) / 16 * 16;
    format.display_area = {0, 0, sequence.width, sequence.height};
    format.chroma_format = sequence.chroma_format;
    const int answer = call_back(settings_.on_sequence, format);
    if (answer == 0) return false;
    if (answer > 1) surfaces_ = answer;
    require(surfaces_ >= format.min_surfaces && surfaces_ <= 32,
            "is told a surface count out of range");
    width_ = sequence.width;
    height_ = sequence.height;
    return true;
  }

  void finish_picture() {
    const std::vector<Unit> slices = std::exchange(slices_, {});
    if (slices.empty() || parameter_sets_.size() < 3 || setting("deaf_parser")) return;
    if (!announce(read_sequence(parameter_sets_[kSequenceParameters]))) return callback_failed();

    Bytes stream;
    const auto append = [&](const Unit& unit) {
      stream.insert(stream.end(), {0, 0, 1});
      stream.insert(stream.end(), unit.bytes.begin(), unit.bytes.end());
    };
    for (const auto& [type, unit] : parameter_sets_) append(unit);
    std::for_each(slices.begin(), slices.end(), append);

    CodedPicture picture{};
    picture.macroblock_columns = (width_ + 15) / 16;
    picture.macroblock_rows = (height_ + 15) / 16;
    picture.surface = setting("hostile_parser") ? 0 : pictures_++ % surfaces_;
    picture.bytes = stream.size();
    picture.data = stream.data();
    if (!call_back(settings_.on_picture, picture) ||
        !call_back(settings_.on_display, DisplayedPicture{picture.surface, 1, {}, 0})) {
      callback_failed();
    }
  }

  const ParserSettings settings_;
  std::map<int, Unit> parameter_sets_;
  std::vector<Unit> slices_;
  int width_ = 0, height_ = 0, surfaces_, pictures_ = 0;
};

auto& parsers = *new Table<Parser>("parser");

void parser_create(Handle* parser, const ParserSettings* settings) {
  require(all_zero(settings->reserved) && all_zero(settings->reserved_tail),
          "has reserved fields set");
  require(settings->codec == kHevc, "asks for another codec than H.265");
  require(settings->display_delay == 0, "asks for a display delay");
  require(settings->decode_surfaces >= 1 && settings->decode_surfaces <= 32,
          "has a surface count out of range");
  require(settings->on_sequence && settings->on_picture, "lacks a callback");
  *parser = parsers.add(std::make_shared<Parser>(current_device(), *settings));
}

void parser_destroy(Handle handle) {
  const auto parser = parsers.get(handle);
  const InUse use(parser->in_use);
  parsers.remove(handle);
}

void parser_parse(Handle handle, const Packet* packet) {
  const auto parser = parsers.get(handle);
  const InUse use(parser->in_use);
  require(!(packet->flags & ~kKnownPacketFlags), "has unknown flags");
  parser->parse(*packet);
}

}  // namespace

STANDIN_CALL(cuvidCreateVideoParser, parser_create);
STANDIN_RELEASE(cuvidDestroyVideoParser, parser_destroy);
STANDIN_CALL(cuvidParseVideoData, parser_parse);

}  // namespace standin
