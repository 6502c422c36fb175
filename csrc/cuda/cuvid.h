// NVDEC's interface, cuvid, declared only as far as the core uses it.
// Every struct must start zeroed: new drivers give meanings to the unused bytes.
#pragma once

#include "cuda/driver.h"

namespace filmstrip::cuda {

using DecoderHandle = struct DecoderObject*;
using ParserHandle = struct ParserObject*;

constexpr int kCodecHevc = 8, kChroma420 = 1, kSurfaceNv12 = 0;
constexpr unsigned long kPreferVideoEngines = 4, kPacketEndsPicture = 8;
constexpr int kDecodeInProgress = 1, kDecodeError = 8, kDecodeErrorConcealed = 9;

struct DecodeCaps {  // CUVIDDECODECAPS
  int codec, chroma_format;
  unsigned bit_depth_minus8, unused0[3];
  uint8_t supported, engines;
  uint16_t output_formats;
  unsigned max_width, max_height, max_macroblocks;
  uint16_t min_width, min_height;
  unsigned unused1[11];
};

struct ShortRectangle {
  short left, top, right, bottom;
};

struct DecoderInfo {  // CUVIDDECODECREATEINFO
  unsigned long width, height, decode_surfaces;
  int codec, chroma_format;
  unsigned long flags, bit_depth_minus8, intra_only, max_width, max_height, unused0;
  ShortRectangle display_area;
  int output_format, deinterlace_mode;
  unsigned long target_width, target_height, output_surfaces;
  void* lock;
  ShortRectangle target_area;
  unsigned long unused1[5];
};

struct PictureParams {  // CUVIDPICPARAMS, which the parser fills
  int width_in_macroblocks, height_in_macroblocks, surface;
  alignas(8) uint8_t rest[4264];
};

struct MapParams {  // CUVIDPROCPARAMS
  int progressive, unused0[13];
  StreamHandle stream;
  uint64_t unused1[25];
};

struct DecodeStatus {  // CUVIDGETDECODESTATUS
  int status;
  uint64_t unused[23];
};

struct VideoFormat {  // CUVIDEOFORMAT
  int codec;
  unsigned frame_rate[2];
  uint8_t progressive, luma_depth_minus8, chroma_depth_minus8, min_surfaces;
  unsigned coded_width, coded_height;
  int display_area[4], chroma_format, unused[5];
};

struct ParserParams {  // CUVIDPARSERPARAMS
  int codec;
  unsigned max_surfaces, clock_rate, error_threshold, max_display_delay, unused0[5];
  void* user;
  int (*on_sequence)(void* user, VideoFormat*);
  int (*on_picture)(void* user, PictureParams*);
  int (*on_display)(void* user, void*);
  void* unused1[8];
};

struct Packet {  // CUVIDSOURCEDATAPACKET
  unsigned long flags, size;
  const uint8_t* data;
  long long timestamp;
};

struct Cuvid {
  Library library{"libnvcuvid.so.1"};
  FILMSTRIP_IMPORT(cuvidGetDecoderCaps, Result(DecodeCaps*));
  FILMSTRIP_IMPORT(cuvidCreateDecoder, Result(DecoderHandle*, DecoderInfo*));
  FILMSTRIP_IMPORT(cuvidDestroyDecoder, Result(DecoderHandle));
  FILMSTRIP_IMPORT(cuvidCreateVideoParser, Result(ParserHandle*, ParserParams*));
  FILMSTRIP_IMPORT(cuvidDestroyVideoParser, Result(ParserHandle));
  FILMSTRIP_IMPORT(cuvidParseVideoData, Result(ParserHandle, Packet*));
  FILMSTRIP_IMPORT(cuvidDecodePicture, Result(DecoderHandle, PictureParams*));
  FILMSTRIP_IMPORT(cuvidGetDecodeStatus, Result(DecoderHandle, int, DecodeStatus*));
  FILMSTRIP_IMPORT(cuvidMapVideoFrame64,
                   Result(DecoderHandle, int, DevicePointer*, unsigned*, MapParams*));
  FILMSTRIP_IMPORT(cuvidUnmapVideoFrame64, Result(DecoderHandle, DevicePointer));
};

// Loads the library at first use. Throws DeviceError.
inline const Cuvid& cuvid() {
  static const Cuvid* const loaded = new Cuvid;
  return *loaded;
}

#define FILMSTRIP_CUVID(call, ...) \
  ::filmstrip::cuda::check(::filmstrip::cuda::cuvid().call(__VA_ARGS__), #call)

}  // namespace filmstrip::cuda
