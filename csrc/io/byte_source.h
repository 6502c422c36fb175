// Where an archive's bytes come from, and what a failed read means.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "base/span.h"

namespace filmstrip {

// Bytes that do not exist are damage. An `error` says nothing about the archive, and may pass.
struct ReadResult {
  bool past_the_end = false;
  int error = 0;  // an errno
};

class Piece;

// Safe to use from any thread.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Reads all of the bytes. It retries an error that may pass, which can take seconds.
  ReadResult read(uint64_t offset, uint8_t* to, size_t length) const;

  // A hint that these bytes will be read soon. It may block.
  virtual void expect(uint64_t /*offset*/, uint64_t /*length*/) const {}

  // The bytes without a copy, so that only the parts that are read cost anything. Null if this kind
  // of source is never mapped, or if that failed.
  virtual std::shared_ptr<Piece> map(uint64_t /*offset*/, size_t /*length*/) const { return {}; }

 private:
  virtual ReadResult read_once(uint64_t offset, uint8_t* to, size_t length) const = 0;
};

// A file that is held open. It is read with pread and never mapped: a mapped file that shrinks
// kills the process, and network disks serve mappings badly.
class FileSource final : public ByteSource {
 public:
  // Takes the descriptor over.
  explicit FileSource(int descriptor) : descriptor_(descriptor) {}
  FileSource(const FileSource&) = delete;
  ~FileSource() override;

  void expect(uint64_t offset, uint64_t length) const override;

 private:
  ReadResult read_once(uint64_t offset, uint8_t* to, size_t length) const override;

  int descriptor_;
};

// A file that is opened for each read, and so holds no descriptor.
class PathSource final : public ByteSource {
 public:
  using Identity = std::tuple<uint64_t, int64_t>;  // the size, and the time of change in ns

  // With an identity, another file at the path gives ESTALE. A file without one is an entry of
  // the streaming cache, which never shrinks, and so may be mapped.
  PathSource(std::string path, std::optional<Identity> identity)
      : path_(std::move(path)), identity_(identity) {}

  void expect(uint64_t offset, uint64_t length) const override;
  std::shared_ptr<Piece> map(uint64_t offset, size_t length) const override;

 private:
  ReadResult read_once(uint64_t offset, uint8_t* to, size_t length) const override;

  std::string path_;
  std::optional<Identity> identity_;
};

// Bytes that have been fetched already.
class Piece final : public ByteSource {
 public:
  explicit Piece(Bytes bytes);
  Piece(ByteSpan bytes, std::shared_ptr<const void> owner)
      : owner_(std::move(owner)), bytes_(bytes) {}

  ByteSpan bytes() const { return bytes_; }

 private:
  ReadResult read_once(uint64_t offset, uint8_t* to, size_t length) const override;

  std::shared_ptr<const void> owner_;
  ByteSpan bytes_;
};

}  // namespace filmstrip
