// The stand-in's video engine: libavcodec, out of PyAV's wheel.
#pragma once

#include <cstddef>
#include <cstdint>

namespace standin {

class Engine {
 public:
  Engine();
  Engine(const Engine&) = delete;
  ~Engine();

  // Writes a picture of the given size as packed NV12. False if the bytes hold no such picture.
  bool decode(const uint8_t* data, size_t bytes, int width, int height, uint8_t* nv12);

 private:
  struct Packet;
  struct Frame;
  void* context_;
  Packet* packet_;
  Frame* frame_;
};

}  // namespace standin
