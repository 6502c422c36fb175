#include "io/byte_source.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <iterator>
#include <thread>

#include "io/system.h"

namespace filmstrip {
namespace {

// What failing disks, NFS, Lustre and FUSE give while they recover.
constexpr int kMayPass[] = {EIO,       ESTALE,     EAGAIN,    ETIMEDOUT,    ENOTCONN,
                            ESHUTDOWN, ECONNRESET, EHOSTDOWN, EHOSTUNREACH, ENETUNREACH};
constexpr double kDelaySeconds[] = {0.01, 0.04, 0.15, 0.6, 2.2};

ReadResult read_file(int descriptor, uint64_t offset, uint8_t* to, size_t length) {
  while (length > 0) {
    const ssize_t count = pread(descriptor, to, length, static_cast<off_t>(offset));
    if (count == 0) return {true, 0};
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return {false, errno};
    to += count, offset += count, length -= count;
  }
  return {};
}

}  // namespace

ReadResult ByteSource::read(uint64_t offset, uint8_t* to, size_t length) const {
  ReadResult result = read_once(offset, to, length);
  for (const double delay : kDelaySeconds) {
    if (!std::count(std::begin(kMayPass), std::end(kMayPass), result.error)) break;
    std::this_thread::sleep_for(std::chrono::duration<double>(delay));
    result = read_once(offset, to, length);
  }
  return result;
}

FileSource::~FileSource() { close(descriptor_); }

void FileSource::expect(uint64_t offset, uint64_t length) const {
  os::read_ahead(descriptor_, offset, length);
}

ReadResult FileSource::read_once(uint64_t offset, uint8_t* to, size_t length) const {
  return read_file(descriptor_, offset, to, length);
}

void PathSource::expect(uint64_t offset, uint64_t length) const {
  const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor >= 0) FileSource(descriptor).expect(offset, length);
}

// On a local disk a mapping outlasts the file's eviction. On a network's, that would kill the
// process.
std::shared_ptr<Piece> PathSource::map(uint64_t offset, size_t length) const {
  const int descriptor = identity_ ? -1 : open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  const FileSource closer(descriptor);
  struct stat facts;
  if (!os::is_on_local_disk(descriptor) || fstat(descriptor, &facts) ||
      offset + length > static_cast<uint64_t>(facts.st_size))
    return {};
  const size_t before = offset % sysconf(_SC_PAGESIZE), size = before + length;
  void* const pages = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, offset - before);
  if (pages == MAP_FAILED) return {};
  const std::shared_ptr<void> owner(pages, [size](void* all) { munmap(all, size); });
  return std::make_shared<Piece>(ByteSpan(static_cast<uint8_t*>(pages) + before, length), owner);
}

ReadResult PathSource::read_once(uint64_t offset, uint8_t* to, size_t length) const {
  const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {false, errno};
  const FileSource closer(descriptor);
  if (identity_) {
    struct stat facts;
    if (fstat(descriptor, &facts)) return {false, errno};
    const timespec time = os::time_of_change(facts);
    const int64_t changed = time.tv_sec * 1'000'000'000 + time.tv_nsec;
    if (Identity(facts.st_size, changed) != identity_) return {false, ESTALE};
  }
  return read_file(descriptor, offset, to, length);
}

Piece::Piece(Bytes bytes) {
  const auto owner = std::make_shared<const Bytes>(std::move(bytes));
  owner_ = owner, bytes_ = *owner;
}

ReadResult Piece::read_once(uint64_t offset, uint8_t* to, size_t length) const {
  if (offset > bytes_.size() || length > bytes_.size() - offset) return {true, 0};
  std::copy_n(bytes_.data() + offset, length, to);
  return {};
}

}  // namespace filmstrip
