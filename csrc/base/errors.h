// The core's errors. Anything else that it throws is a bug in it.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace filmstrip {

// Bytes from an archive break the format.
struct FormatError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The caller asked for something that cannot be done.
struct ArgumentError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A plan that is refused because of one sample.
struct SampleError : ArgumentError {
  SampleError(size_t sample, const char* what) : ArgumentError(what), sample(sample) {}
  size_t sample;
};

// A driver or decoder is missing or has failed. The message names the call. Advice for the user is
// chosen by `call` and `code`, in _loader/device/hints.py.
struct DeviceError : std::runtime_error {
  explicit DeviceError(const std::string& message, std::string call = "", std::string code = "")
      : std::runtime_error(message), call(std::move(call)), code(std::move(code)) {}

  std::string call;  // the function that failed, or the library that is missing or lacks one
  std::string code;  // the driver's name for the result, or one of ours, such as NO_LIBRARY
};

}  // namespace filmstrip
