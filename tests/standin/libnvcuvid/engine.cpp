// Calls libavcodec without its headers, through the leading fields that it has never moved.
#include "libnvcuvid/engine.h"

#include <dlfcn.h>

#include <cstring>

#include "libcuda/state.h"

namespace standin {

struct Engine::Packet {
  void* buffer;
  int64_t times[2];
  uint8_t* data;
};

struct Engine::Frame {
  uint8_t* planes[8];
  int pitches[8];
  uint8_t** extended_planes;
  int width, height;
};

namespace {

template <typename Return = int, typename... Arguments>
Return av(const char* name, Arguments... arguments) {
  static void* const library = dlopen(state().libavcodec.c_str(), RTLD_NOW);
  void* function = library ? dlsym(library, name) : nullptr;
  require(function, "cannot reach libavcodec");
  return reinterpret_cast<Return (*)(Arguments...)>(function)(arguments...);
}

}  // namespace

Engine::Engine() {
  void* codec = av<void*>("avcodec_find_decoder_by_name", "hevc");
  context_ = av<void*>("avcodec_alloc_context3", codec);
  packet_ = av<Packet*>("av_packet_alloc");
  frame_ = av<Frame*>("av_frame_alloc");
  av("av_opt_set", context_, "err_detect", "explode", 0);
  require(av("avcodec_open2", context_, codec, nullptr) == 0, "cannot open libavcodec's decoder");
}

Engine::~Engine() {
  av<void>("av_frame_free", &frame_);
  av<void>("av_packet_free", &packet_);
  av<void>("avcodec_free_context", &context_);
}

bool Engine::decode(const uint8_t* data, size_t bytes, int width, int height, uint8_t* nv12) {
  if (av("av_new_packet", packet_, static_cast<int>(bytes)) != 0) return false;
  memcpy(packet_->data, data, bytes);
  const bool sent = av("avcodec_send_packet", context_, packet_) == 0;
  av<void>("av_packet_unref", packet_);
  if (!sent || av("avcodec_receive_frame", context_, frame_) != 0) return false;
  if (frame_->width != width || frame_->height != height) return false;

  for (int y = 0; y < height; ++y, nv12 += width) {
    memcpy(nv12, frame_->planes[0] + y * frame_->pitches[0], width);
  }
  for (int y = 0; y < height / 2; ++y) {
    for (int x = 0; x < width / 2; ++x) {
      *nv12++ = frame_->planes[1][y * frame_->pitches[1] + x];
      *nv12++ = frame_->planes[2][y * frame_->pitches[2] + x];
    }
  }
  return true;
}

}  // namespace standin
