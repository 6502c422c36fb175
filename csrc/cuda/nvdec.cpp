#include "cuda/nvdec.h"

#include <deque>
#include <map>
#include <utility>

#include "cuda/placer.h"
#include "cuda/status.h"

namespace filmstrip::cuda {
namespace {

constexpr int kDecodeSurfaces = 8;  // unless the parser asks for more
constexpr int kOutputSurfaces = 2;
constexpr int kMinRows = 144;

int at_least_min_rows(const hevc::TileFormat& format, int rows) {
  return std::max(rows, (kMinRows + format.height() - 1) / format.height() * format.height());
}

// A hardware decoder and its parser, for strips of one format and height.
class Session {
 public:
  Session(const Device& device, const hevc::TileFormat& format, const NvdecOptions& options)
      : format_(format),
        intra_only_(options.intra_only),
        status_(options.poll),
        stream_(device.nvdec_stream()),
        splicer_(format, at_least_min_rows(format, options.strip_rows)),
        parser_(make_parser()),
        placer_(device, stream_, splicer_.capacity()) {
    // A strip of filler makes the parser create the decoder, and takes the slow first picture.
    start({&format, nullptr, nullptr});
    finish();
  }

  int surfaces() const { return surfaces_; }

  Decoder::Limits limits() const {
    return {static_cast<size_t>(splicer_.capacity()), splicer_.byte_budget(), SIZE_MAX};
  }

  void start(Strip strip) {
    const ByteSpan picture = splice(splicer_, strip);
    Packet packet{kPacketEndsPicture, picture.size(), picture.data(), 0};
    surfaces_decoded_.clear();
    const Result result = cuvid().cuvidParseVideoData(parser_.get(), &packet);
    // The parser returns success after garbage, and after a callback has failed.
    if (callback_failure_) std::rethrow_exception(callback_failure_);
    check(result, "cuvidParseVideoData");
    if (surfaces_decoded_.size() != 1) {
      throw DeviceError("cuvidParseVideoData found " + std::to_string(surfaces_decoded_.size()) +
                        " pictures in one strip");
    }
    Pending& pending = pending_.emplace_back(Pending{surfaces_decoded_[0], {}, false});
    for (const Tile& tile : strip) {
      if (!tile.damage) pending.placements.push_back(tile.placement);
    }
  }

  void finish() {
    collect(pending_.front());
    pending_.pop_front();
  }

 private:
  struct Pending {
    int surface;
    std::vector<Placement> placements;
    bool collected;
  };

  struct Unmap {
    Result operator()(const uint8_t* frame) const {
      return cuvid().cuvidUnmapVideoFrame64(decoder, reinterpret_cast<DevicePointer>(frame));
    }
    DecoderHandle decoder;
  };

  // If the coded, display and target sizes differed, the driver would rescale without a word.
  Owned<DecoderHandle> make_decoder(int surfaces) const {
    DecoderInfo info{};
    info.width = info.max_width = info.target_width = format_.width();
    info.height = info.max_height = info.target_height = splicer_.rows();
    info.display_area = {0, 0, static_cast<short>(info.width), static_cast<short>(info.height)};
    info.codec = kCodecHevc;
    info.chroma_format = kChroma420;
    info.output_format = kSurfaceNv12;
    info.flags = kPreferVideoEngines;
    info.intra_only = intra_only_;
    info.decode_surfaces = surfaces;
    info.output_surfaces = kOutputSurfaces;
    DecoderHandle decoder = nullptr;
    FILMSTRIP_CUVID(cuvidCreateDecoder, &decoder, &info);
    return {decoder, cuvid().cuvidDestroyDecoder};
  }

  Owned<ParserHandle> make_parser() {
    ParserParams params{};
    params.codec = kCodecHevc;
    params.max_surfaces = kDecodeSurfaces;
    params.user = this;
    params.on_sequence = callback<VideoFormat, &Session::on_sequence>;
    params.on_picture = callback<PictureParams, &Session::on_picture>;
    params.on_display = [](void*, void*) { return 1; };
    ParserHandle parser = nullptr;
    FILMSTRIP_CUVID(cuvidCreateVideoParser, &parser, &params);
    return {parser, cuvid().cuvidDestroyVideoParser};
  }

  // No exception may unwind through the driver.
  template <typename Argument, int (Session::*kHandler)(Argument&)>
  static int callback(void* user, Argument* argument) noexcept {
    Session& session = *static_cast<Session*>(user);
    try {
      return session.callback_failure_ ? 0 : (session.*kHandler)(*argument);
    } catch (...) {
      session.callback_failure_ = std::current_exception();
      return 0;
    }
  }

  // Returns the number of surfaces that the parser may hand out.
  int on_sequence(VideoFormat& video) {
    if (static_cast<int>(video.coded_width) != format_.width() ||
        static_cast<int>(video.coded_height) != splicer_.rows()) {
      throw DeviceError("cuvidParseVideoData took a strip for " +
                        std::to_string(video.coded_width) + "x" +
                        std::to_string(video.coded_height) + " pixels");
    }
    if (!decoder_) {
      surfaces_ = std::max<int>(kDecodeSurfaces, video.min_surfaces);
      decoder_ = make_decoder(surfaces_);
    }
    return surfaces_;
  }

  // The parser picks the surface without knowing which have been read. Decoding over an unread one
  // raises no error, and would pair images with the wrong labels.
  int on_picture(PictureParams& picture) {
    for (Pending& pending : pending_) {
      if (pending.surface == picture.surface) collect(pending);
    }
    FILMSTRIP_CUVID(cuvidDecodePicture, decoder_.get(), &picture);
    surfaces_decoded_.push_back(picture.surface);
    return 1;
  }

  // Moves a strip's pixels to the store, which frees its surface.
  void collect(Pending& pending) {
    if (std::exchange(pending.collected, true)) return;
    status_.sleep_until_decoded(decoder_.get(), pending.surface);

    MapParams params{};
    params.progressive = 1;
    params.stream = stream_;  // the frame is ready in this stream's order, not on return
    DevicePointer frame = 0;
    unsigned pitch = 0;
    FILMSTRIP_CUVID(cuvidMapVideoFrame64, decoder_.get(), pending.surface, &frame, &pitch, &params);
    mapped_ = {reinterpret_cast<const uint8_t*>(frame), Unmap{decoder_.get()}};
    StatusReader::check_decoded(decoder_.get(), pending.surface);

    const uint8_t* luma = mapped_.get();
    placer_.start({luma, luma + size_t{pitch} * splicer_.rows(), pitch, format_.height()},
                  pending.placements);
    placer_.wait();
    check(mapped_.get_deleter()(mapped_.release()), "cuvidUnmapVideoFrame64");
  }

  const hevc::TileFormat& format_;
  const bool intra_only_;
  StatusReader status_;
  const StreamHandle stream_;
  int surfaces_ = 0;
  hevc::Splicer splicer_;
  std::deque<Pending> pending_;
  std::vector<int> surfaces_decoded_;  // by the packet being parsed
  std::exception_ptr callback_failure_;

  // These go in reverse: the stream drains, and only then is a frame unmapped.
  Owned<DecoderHandle> decoder_{nullptr, nullptr};
  Owned<ParserHandle> parser_;
  std::unique_ptr<const uint8_t, Unmap> mapped_;
  Placer placer_;
};

class NvdecDecoder final : public Decoder {
 public:
  NvdecDecoder(const Device& device, const Formats& formats, const NvdecOptions& options)
      : scope_(device) {
    for (const auto* format : formats) sessions_.try_emplace(format, device, *format, options);
  }

  Limits limits(const hevc::TileFormat& format) const override {
    return sessions_.at(&format).limits();
  }

  // The engine decodes one strip while the thread collects the last and reads the next.
  bool has_room() const override { return under_way_.size() < 2; }

  void start(Strip strip) override {
    sessions_.at(strip.format).start(strip);
    under_way_.push_back(strip);
  }

  std::optional<Strip> advance() override {
    const Strip oldest = under_way_.front();
    sessions_.at(oldest.format).finish();
    under_way_.pop_front();
    return oldest;
  }

 private:
  Device::Scope scope_;
  std::map<const hevc::TileFormat*, Session> sessions_;
  std::deque<Strip> under_way_;
};

}  // namespace

DecodeCaps nvdec_caps(const Device& device) {
  const Device::Scope scope(device);
  DecodeCaps caps{};
  caps.codec = kCodecHevc;
  caps.chroma_format = kChroma420;
  FILMSTRIP_CUVID(cuvidGetDecoderCaps, &caps);
  if (!caps.supported || !(caps.output_formats & 1 << kSurfaceNv12)) {
    throw DeviceError("cuvidGetDecoderCaps finds no engine for 8-bit 4:2:0 H.265 on this GPU",
                      "cuvidGetDecoderCaps", "NO_ENGINE");
  }
  return caps;
}

int nvdec_surfaces(const Device& device, const hevc::TileFormat& format, int strip_rows) {
  const Device::Scope scope(device);
  return Session(device, format, {strip_rows}).surfaces();
}

std::unique_ptr<Decoder> make_nvdec_decoder(const Device& device, const Formats& formats,
                                            const NvdecOptions& options) {
  return std::make_unique<NvdecDecoder>(device, formats, options);
}

}  // namespace filmstrip::cuda
