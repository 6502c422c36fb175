// The system calls that Linux and macOS do not share. Python's are in filmstrip/_system.py.
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#ifdef __APPLE__
#include <sys/mount.h>
#else
#include <linux/magic.h>
#include <sys/vfs.h>
#endif

#include <algorithm>
#include <climits>
#include <cstdint>
#include <iterator>

namespace filmstrip::os {

#ifdef __APPLE__

inline void name_this_thread(const char* name) { pthread_setname_np(name); }

inline void allow_huge_pages(void*, size_t) {}

inline void read_ahead(int descriptor, uint64_t offset, uint64_t length) {
  radvisory advice{static_cast<off_t>(offset),
                   static_cast<int>(std::min<uint64_t>(length, INT_MAX))};
  fcntl(descriptor, F_RDADVISE, &advice);
}

inline timespec time_of_change(const struct stat& facts) { return facts.st_mtimespec; }
inline timespec time_of_any_change(const struct stat& facts) { return facts.st_ctimespec; }

inline bool is_on_local_disk(int descriptor) {
  struct statfs disk;
  return fstatfs(descriptor, &disk) == 0 && (disk.f_flags & MNT_LOCAL);
}

#else

inline void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

inline void allow_huge_pages(void* memory, size_t bytes) { madvise(memory, bytes, MADV_HUGEPAGE); }

inline void read_ahead(int descriptor, uint64_t offset, uint64_t length) {
  posix_fadvise(descriptor, static_cast<off_t>(offset), static_cast<off_t>(length),
                POSIX_FADV_WILLNEED);
}

inline timespec time_of_change(const struct stat& facts) { return facts.st_mtim; }
inline timespec time_of_any_change(const struct stat& facts) { return facts.st_ctim; }

inline bool is_on_local_disk(int descriptor) {
  constexpr uint32_t kXfs = 0x58465342, kZfs = 0x2fc12fc1;
  constexpr uint32_t kLocal[] = {
      EXT4_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC, kXfs, kZfs};
  struct statfs disk;
  return fstatfs(descriptor, &disk) == 0 &&
         std::count(std::begin(kLocal), std::end(kLocal), static_cast<uint32_t>(disk.f_type));
}

#endif

}  // namespace filmstrip::os
