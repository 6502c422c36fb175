// The core's errors. Anything else that it throws is a bug in it.
#pragma once

#include <stdexcept>

namespace filmstrip {

// Bytes from an archive break the format.
struct FormatError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The caller asked for something that cannot be done.
struct ArgumentError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A driver or decoder is missing or has failed. The message names the call.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace filmstrip
