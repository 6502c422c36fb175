// A borrowed array, like C++20's std::span.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace filmstrip {

template <typename T>
class Span {
 public:
  Span() = default;
  Span(const T* data, size_t size) : data_(data), size_(size) {}
  Span(const std::vector<T>& values) : Span(values.data(), values.size()) {}

  const T* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& operator[](size_t index) const { return data_[index]; }
  Span from(size_t start) const { return {data_ + start, size_ - start}; }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

using Bytes = std::vector<uint8_t>;
using ByteSpan = Span<uint8_t>;

inline void append(Bytes& to, ByteSpan bytes) { to.insert(to.end(), bytes.begin(), bytes.end()); }

}  // namespace filmstrip
