#include "pipeline/libavcodec.h"

#include <cstring>
#include <mutex>
#include <new>

#include "base/errors.h"
#include "base/library.h"

namespace filmstrip {
namespace {

struct PacketHead {
  void* buffer;
  int64_t pts, dts;
  uint8_t* data;
  int size;
};

struct FrameHead {
  uint8_t* data[8];
  int linesize[8];
  uint8_t** extended_data;
  int width, height, samples, format;
};

constexpr int kYuv420p = 0, kFullRangeYuv420p = 12;

struct Api {
  explicit Api(const std::string& path) : library(path) {}

  Library library;
  FILMSTRIP_IMPORT(avcodec_find_decoder_by_name, const void*(const char*));
  FILMSTRIP_IMPORT(avcodec_alloc_context3, void*(const void*));
  FILMSTRIP_IMPORT(avcodec_open2, int(void*, const void*, void*));
  FILMSTRIP_IMPORT(avcodec_free_context, void(void**));
  FILMSTRIP_IMPORT(avcodec_send_packet, int(void*, const PacketHead*));
  FILMSTRIP_IMPORT(avcodec_receive_frame, int(void*, FrameHead*));
  FILMSTRIP_IMPORT(avcodec_flush_buffers, void(void*));
  FILMSTRIP_IMPORT(av_opt_set, int(void*, const char*, const char*, int));
  FILMSTRIP_IMPORT(av_packet_alloc, PacketHead*());
  FILMSTRIP_IMPORT(av_new_packet, int(PacketHead*, int));
  FILMSTRIP_IMPORT(av_packet_unref, void(PacketHead*));
  FILMSTRIP_IMPORT(av_packet_free, void(PacketHead**));
  FILMSTRIP_IMPORT(av_frame_alloc, FrameHead*());
  FILMSTRIP_IMPORT(av_frame_free, void(FrameHead**));
};

const Api* api = nullptr;  // never freed: decoders may outlive static destructors

}  // namespace

void load_libavcodec(const std::string& library) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!api) api = new Api(library);
}

struct Libavcodec::State {
  ~State() {
    api->av_frame_free(&frame);
    api->av_packet_free(&packet);
    api->avcodec_free_context(&context);
  }

  const void* codec = api->avcodec_find_decoder_by_name("hevc");
  void* context = api->avcodec_alloc_context3(codec);
  PacketHead* packet = api->av_packet_alloc();
  FrameHead* frame = api->av_frame_alloc();
};

Libavcodec::Libavcodec() {
  if (!api) throw std::logic_error("libavcodec has not been loaded");
  state_ = std::make_unique<State>();
  if (!state_->codec) throw DeviceError("PyAV's libavcodec was built without an H.265 decoder");
  if (!state_->context || !state_->packet || !state_->frame) throw std::bad_alloc();
  api->av_opt_set(state_->context, "threads", "1", 0);
  api->av_opt_set(state_->context, "err_detect", "explode", 0);   // or it conceals what it finds
  api->av_opt_set(state_->context, "log_level_offset", "64", 0);  // we report the errors
  if (api->avcodec_open2(state_->context, state_->codec, nullptr) < 0) {
    throw DeviceError("libavcodec could not open its H.265 decoder");
  }
}

Libavcodec::~Libavcodec() = default;

std::optional<Frame> Libavcodec::decode(const uint8_t* data, size_t size) {
  // libavcodec reads past the end of its input; its own packets are padded for that.
  if (api->av_new_packet(state_->packet, static_cast<int>(size)) < 0) throw std::bad_alloc();
  std::memcpy(state_->packet->data, data, size);
  const int sent = api->avcodec_send_packet(state_->context, state_->packet);
  api->av_packet_unref(state_->packet);

  const FrameHead& frame = *state_->frame;
  if (sent < 0 || api->avcodec_receive_frame(state_->context, state_->frame) < 0 ||
      (frame.format != kYuv420p && frame.format != kFullRangeYuv420p)) {
    api->avcodec_flush_buffers(state_->context);  // a picture held back would come out as the next
    return std::nullopt;
  }
  Frame result{{}, {}, frame.width, frame.height};
  for (int plane = 0; plane < 3; ++plane) {
    result.planes[plane] = frame.data[plane];
    result.pitches[plane] = frame.linesize[plane];
  }
  return result;
}

}  // namespace filmstrip
