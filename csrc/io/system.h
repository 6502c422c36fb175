// The system calls that Linux and macOS do not share. Python's are in filmstrip/_system.py.
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdint>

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

#else

inline void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

inline void allow_huge_pages(void* memory, size_t bytes) { madvise(memory, bytes, MADV_HUGEPAGE); }

inline void read_ahead(int descriptor, uint64_t offset, uint64_t length) {
  posix_fadvise(descriptor, static_cast<off_t>(offset), static_cast<off_t>(length),
                POSIX_FADV_WILLNEED);
}

inline timespec time_of_change(const struct stat& facts) { return facts.st_mtim; }

#endif

}  // namespace filmstrip::os
