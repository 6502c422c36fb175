// Decodes strips on the GPU's video engines.
#pragma once

#include "cuda/cuvid.h"
#include "cuda/device.h"

namespace filmstrip::cuda {

struct NvdecOptions {
  int strip_rows = 2048;
  bool poll = true;         // sleep until a strip is decoded, since mapping it early may spin
  bool intra_only = false;  // the driver's hint of that name
};

// What the device's engines can do with 8-bit 4:2:0 H.265. Throws DeviceError if it is nothing.
DecodeCaps nvdec_caps(const Device& device);

// How many surfaces a decoder takes turns with. The parser has a say, so this makes one to ask.
int nvdec_surfaces(const Device& device, const hevc::TileFormat& format, int strip_rows);

// It has one hardware decoder for each format.
std::unique_ptr<Decoder> make_nvdec_decoder(const Device& device, const Formats& formats,
                                            const NvdecOptions& options);

}  // namespace filmstrip::cuda
