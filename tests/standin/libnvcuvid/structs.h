// The structs of the video API, declared apart from the core's so that a mistake there is not
// repeated here. A test checks both sets against NVIDIA's headers.
#pragma once

#include <cstdint>

#include "libcuda/state.h"

namespace standin {

constexpr int kHevc = 8, kChroma420 = 1, kNv12 = 0, kWeave = 0;

template <typename T>
struct Rectangle {
  T left, top, right, bottom;
};

struct Capabilities {
  int codec, chroma_format;
  unsigned extra_depth;
  unsigned reserved[3];
  uint8_t supported, engines;
  uint16_t output_formats;
  unsigned max_width, max_height, max_macroblocks;
  uint16_t min_width, min_height;
  unsigned reserved_tail[11];
};

struct DecoderSettings {
  uint64_t width, height, decode_surfaces;
  int codec, chroma_format;
  uint64_t flags, extra_depth, intra_only, max_width, max_height;
  uint64_t reserved;
  Rectangle<int16_t> display_area;
  int output_format, deinterlace;
  uint64_t target_width, target_height, output_surfaces;
  void* lock;
  Rectangle<int16_t> target_area;
  uint64_t reserved_tail[5];
};

struct CodedPicture {
  int macroblock_columns, macroblock_rows, surface;
  int fields[3];
  unsigned bytes;
  const uint8_t* data;
  uint8_t rest[4240];
};

struct MapSettings {
  int progressive;
  int reserved[13];
  Handle stream;
  uint8_t reserved_tail[200];
};

struct DecodeStatus {
  int status;
  uint8_t reserved[188];
};

struct VideoFormat {
  int codec;
  unsigned frame_rate[2];
  uint8_t progressive, extra_luma_depth, extra_chroma_depth, min_surfaces;
  unsigned width, height;
  Rectangle<int> display_area;
  int chroma_format;
  unsigned rest[5];
};

struct Packet {
  uint64_t flags, bytes;
  const uint8_t* data;
  int64_t timestamp;
};

struct DisplayedPicture {
  int surface, progressive, fields[2];
  int64_t timestamp;
};

struct ParserSettings {
  int codec;
  unsigned decode_surfaces, clock_rate, error_threshold, display_delay;
  unsigned reserved[5];
  void* user;
  int (*on_sequence)(void*, VideoFormat*);
  int (*on_picture)(void*, CodedPicture*);
  int (*on_display)(void*, DisplayedPicture*);
  void* reserved_tail[8];
};

}  // namespace standin
