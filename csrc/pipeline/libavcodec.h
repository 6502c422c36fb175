// H.265 decoding by libavcodec.
//
// Note [Borrowing libavcodec]
// PyAV's wheel brings libavcodec, which keeps the install to pip alone. Calling it through PyAV
// would need the GIL for every picture, and a busy Python thread would starve the decoders. So the
// library is reached with dlsym, through PyAV's extension module. Only functions and the leading
// fields of AVPacket and AVFrame are used; those have not changed since FFmpeg 3.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace filmstrip {

// `library` is libavcodec, or any shared object that links it. Call it before the first decoder
// is made. Throws DeviceError.
void load_libavcodec(const std::string& library);

// A decoded 8-bit 4:2:0 picture, as Y, Cb and Cr planes.
struct Frame {
  const uint8_t* planes[3];
  size_t pitches[3];
  int width, height;
};

// One decoder, for one thread.
class Libavcodec {
 public:
  Libavcodec();
  ~Libavcodec();

  // Decodes one whole picture in Annex B, with any parameter sets before it. The frame is valid
  // until the next call. Gives nothing if libavcodec finds an error.
  std::optional<Frame> decode(const uint8_t* data, size_t size);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace filmstrip
