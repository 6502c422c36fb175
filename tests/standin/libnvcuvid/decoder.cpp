// The video decoder: its limits, its surfaces, and mapping them in stream order.
#include <cstring>
#include <set>

#include "libcuda/entry.h"
#include "libcuda/memory.h"
#include "libcuda/stream.h"
#include "libnvcuvid/engine.h"
#include "libnvcuvid/in_use.h"
#include "libnvcuvid/structs.h"

namespace standin {
namespace {

constexpr int kMinSide = 144, kMaxSide = 8192;
constexpr int kInProgress = 1, kFailed = 8;

struct DecodeSurface {
  std::vector<uint8_t> nv12;
  int status = 0;
  bool polled = false;
  bool awaits_map = false;
  Stream::Mark copied;  // by the kernel that mapping launches
};

struct Decoder {
  Decoder(int device, const DecoderSettings& settings)
      : device(device),
        width(settings.width),
        height(settings.height),
        max_mapped(settings.output_surfaces),
        surfaces(settings.decode_surfaces) {}

  DecodeSurface& surface(int index) {
    require(index >= 0 && index < static_cast<int>(surfaces.size()), "names no surface");
    return surfaces[setting("one_surface") ? 0 : index];
  }

  DecodeSurface& decoded_surface(int index) {
    require(!surface(index).nv12.empty(), "names a surface that was never decoded into");
    return surface(index);
  }

  const int device, width, height;
  const size_t max_mapped;
  std::vector<DecodeSurface> surfaces;
  std::set<Address> mapped;
  int pictures = 0;
  std::vector<uint8_t> stale_picture;
  Engine engine;
  bool in_use = false;
};

auto& decoders = *new Table<Decoder>("decoder");

void decoder_capabilities(Capabilities* capabilities) {
  current_device();
  require(all_zero(capabilities->reserved) && all_zero(capabilities->reserved_tail),
          "has reserved fields set");
  Capabilities answer{};
  answer.codec = capabilities->codec;
  answer.chroma_format = capabilities->chroma_format;
  answer.extra_depth = capabilities->extra_depth;
  if (answer.codec == kHevc && answer.chroma_format == kChroma420 && answer.extra_depth == 0 &&
      setting("decodes_hevc")) {
    answer.supported = 1;
    answer.engines = setting("engines");
    answer.output_formats = 1 << kNv12 | 1 << 1;
    answer.min_width = answer.min_height = kMinSide;
    answer.max_width = kMaxSide;
    answer.max_height = setting("max_rows");
    answer.max_macroblocks = answer.max_width / 16 * (answer.max_height / 16);
  }
  *capabilities = answer;
}

bool covers(const Rectangle<int16_t>& area, const DecoderSettings& settings) {
  return area.left == 0 && area.top == 0 && area.right == static_cast<int>(settings.width) &&
         area.bottom == static_cast<int>(settings.height);
}

void decoder_create(Handle* decoder, const DecoderSettings* given) {
  const DecoderSettings& settings = *given;
  const auto within = [](uint64_t value, uint64_t low, uint64_t high) {
    return low <= value && value <= high;
  };
  const int device = current_device();
  require(!settings.reserved && all_zero(settings.reserved_tail), "has reserved fields set");
  require(settings.codec == kHevc && settings.chroma_format == kChroma420 &&
              !settings.extra_depth && setting("decodes_hevc"),
          "asks for a format that the device does not decode");
  require(settings.output_format == kNv12 && settings.deinterlace == kWeave,
          "asks for another output than woven NV12");
  require(!settings.lock, "passes a lock");
  require(within(settings.width, kMinSide, kMaxSide) &&
              within(settings.height, kMinSide, setting("max_rows")),
          "has a size out of range");
  require(settings.max_width >= settings.width && settings.max_height >= settings.height,
          "has a maximum size below its size");
  require(within(settings.decode_surfaces, 1, 32) && within(settings.output_surfaces, 1, 64),
          "has a surface count out of range");
  require(settings.target_width == settings.width && settings.target_height == settings.height &&
              covers(settings.display_area, settings) &&
              (all_zero(settings.target_area) || covers(settings.target_area, settings)),
          "implies a rescale");
  if (tally("live.decoder", 0) >= setting("max_decoders")) throw Refusal{kOutOfMemory};
  *decoder = decoders.add(std::make_shared<Decoder>(device, settings));
}

void decoder_destroy(Handle handle) {
  const auto decoder = decoders.get(handle);
  const InUse use(decoder->in_use);
  require(decoder->mapped.empty(), "destroys a decoder that has a picture mapped");
  decoders.remove(handle);
  tally("context_synchronizations");
}

// The ways in which hardware might take a tall picture badly, all without reporting an error.
void spoil(Decoder& decoder, std::vector<uint8_t>& nv12) {
  if (decoder.height > setting("wrong_above_rows") ||
      tally("live.decoder", 0) > setting("wrong_above_decoders")) {
    // The least that can go wrong: one bit of one chroma sample, in the strip's last tile.
    nv12[(decoder.height + (decoder.height - 64) / 2) * decoder.width] ^= 1;
  }
  if (decoder.height > setting("stale_above_rows")) {
    if (++decoder.pictures <= 2) decoder.stale_picture = nv12;
    nv12 = decoder.stale_picture;
  }
}

void decoder_decode(Handle handle, const CodedPicture* picture) {
  const auto decoder = decoders.get(handle);
  const InUse use(decoder->in_use);
  require(picture->macroblock_columns == (decoder->width + 15) / 16 &&
              picture->macroblock_rows == (decoder->height + 15) / 16,
          "is given a picture of another size");
  DecodeSurface& surface = decoder->surface(picture->surface);
  require(!surface.awaits_map && surface.copied.reached(),
          "overwrites a surface that has not been read");

  std::vector<uint8_t> nv12(decoder->width * decoder->height / 2 * 3, kPoison);
  const bool decoded = [&] {
    const Unlocked unlocked;
    return decoder->engine.decode(picture->data, picture->bytes, decoder->width, decoder->height,
                                  nv12.data());
  }();
  spoil(*decoder, nv12);
  if (setting("stale_surfaces") && !surface.nv12.empty()) nv12 = surface.nv12;
  const int status = decoded ? setting("decode_status") : kFailed;
  surface = {std::move(nv12), status, false, true, {}};
}

void decoder_status(Handle handle, int index, DecodeStatus* status) {
  const auto decoder = decoders.get(handle);
  const InUse use(decoder->in_use);
  require(all_zero(status->reserved), "has reserved fields set");
  DecodeSurface& surface = decoder->decoded_surface(index);
  status->status = surface.polled ? surface.status : kInProgress;
  surface.polled |= !setting("status_waits_for_map");
}

void decoder_map(Handle handle, int index, Address* address, unsigned* pitch_out,
                 const MapSettings* settings) {
  const auto decoder = decoders.get(handle);
  const InUse use(decoder->in_use);
  require(all_zero(settings->reserved) && all_zero(settings->reserved_tail),
          "has reserved fields set");
  require(settings->progressive == 1, "does not ask for a progressive frame");
  require(decoder->mapped.size() < decoder->max_mapped, "maps too many pictures at once");
  const auto stream = work_stream(settings->stream);
  require(stream->priority < kLeastPriority, "uses a stream that queues behind training");
  DecodeSurface& surface = decoder->decoded_surface(index);
  delay(setting("decode_milliseconds"));

  const size_t width = decoder->width, rows = decoder->height / 2 * 3;
  const size_t pitch = width + 32 * (1 + tally("created.mapping", 0) % 5);
  const Address mapped = allocate(Space::kMapped, decoder->device, pitch * rows);
  stream->enqueue("mapping", [=, &surface] {
    if (!is_live(mapped)) return;
    uint8_t* to = resolve(decoder->device, mapped, pitch * rows);
    for (size_t y = 0; y < rows; ++y) memcpy(to + y * pitch, &surface.nv12[y * width], width);
  });
  surface.polled = true;
  surface.awaits_map = false;
  surface.copied = stream->mark();
  decoder->mapped.insert(mapped);
  *address = mapped;
  *pitch_out = setting("hide_pitch") ? width : pitch;
}

// Readers that are still queued find the memory gone when they run, and report it then.
void decoder_unmap(Handle handle, Address address) {
  const auto decoder = decoders.get(handle);
  const InUse use(decoder->in_use);
  require(decoder->mapped.erase(address), "unmaps a picture that is not mapped");
  release(Space::kMapped, address);
}

}  // namespace

STANDIN_CALL(cuvidGetDecoderCaps, decoder_capabilities);
STANDIN_CALL(cuvidCreateDecoder, decoder_create);
STANDIN_RELEASE(cuvidDestroyDecoder, decoder_destroy);
STANDIN_CALL(cuvidDecodePicture, decoder_decode);
STANDIN_CALL(cuvidGetDecodeStatus, decoder_status);
STANDIN_CALL(cuvidMapVideoFrame64, decoder_map);
STANDIN_RELEASE(cuvidUnmapVideoFrame64, decoder_unmap);

}  // namespace standin
