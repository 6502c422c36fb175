// Allocations, and the copies between host and device.
#include "libcuda/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "libcuda/entry.h"
#include "libcuda/stream.h"

namespace standin {
namespace {

struct Allocation {
  Space space;
  int device;
  size_t bytes;
  uint8_t* data;
  uint8_t* mapping = nullptr;
  size_t mapping_bytes = 0;
};

constexpr size_t kAlignment = 256;
constexpr Address kFirstMapped = Address{3} << 53;
Address next_device_address = Address{1} << 54, next_mapped_address = kFirstMapped;
auto& allocations = *new std::map<Address, Allocation>;

size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

const char* kind_of(Space space) {
  return space == Space::kDevice ? "memory" : space == Space::kPinned ? "pinned" : "mapping";
}

// The data ends at a page that cannot be touched, so a kernel that runs off the end crashes.
Allocation map_with_guard(Space space, int device, size_t bytes) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t usable = round_up(bytes, page);
  void* mapping = mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw Refusal{kOutOfMemory};
  uint8_t* start = static_cast<uint8_t*>(mapping) + page;
  mprotect(start, usable, PROT_READ | PROT_WRITE);
  memset(start, kPoison, usable);
  uint8_t* data = start + usable - round_up(bytes, kAlignment);
  return {space, device, bytes, data, start - page, usable + 2 * page};
}

const std::pair<const Address, Allocation>* containing(Address address) {
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin()) return nullptr;
  --found;
  return address < found->first + found->second.bytes ? &*found : nullptr;
}

bool is_pinned(Address address) {
  const auto* found = containing(address);
  return found && found->second.space == Space::kPinned;
}

void memory_allocate(Address* address, size_t bytes) {
  require_no_capture();
  *address = allocate(Space::kDevice, current_device(), bytes);
}

void pinned_allocate(Address* address, size_t bytes, unsigned flags) {
  require(flags < 8, "has unknown flags");
  *address = allocate(Space::kPinned, current_device(), bytes);
}

template <Space space>
void memory_free(Address address) {
  require_no_capture();
  if (const auto* found = containing(address)) require_device(found->second.device);
  tally("context_synchronizations");
  release(space, address);
}

void enqueue_copy(Address to, Address from, size_t bytes, Handle handle) {
  const auto stream = work_stream(handle);
  const auto copy = [=, device = stream->device] {
    memcpy(resolve(device, to, bytes), resolve(device, from, bytes), bytes);
  };
  if (bytes) stream->enqueue("a copy", copy);
}

void copy_to_device(Address device, Address host, size_t bytes, Handle stream) {
  require(is_pinned(host), "copies from memory that is not pinned, which can block");
  require(!is_pinned(device), "copies to host memory");
  constexpr size_t kTileBytes = 256 * 64;  // lists of tiles and warps are shorter
  if (bytes >= kTileBytes) delay(setting("upload_milliseconds"));
  enqueue_copy(device, host, bytes, stream);
}

void copy_to_host(Address host, Address device, size_t bytes, Handle stream) {
  require(is_pinned(host), "copies to memory that is not pinned, which blocks");
  require(!is_pinned(device), "copies from host memory");
  enqueue_copy(host, device, bytes, stream);
}

}  // namespace

Address allocate(Space space, int device, size_t bytes) {
  require(bytes > 0, "allocates no bytes");
  const Allocation allocation = map_with_guard(space, device, bytes);
  Address address = reinterpret_cast<Address>(allocation.data);
  if (space != Space::kPinned) {
    Address& next = space == Space::kMapped ? next_mapped_address : next_device_address;
    address = next;
    next += round_up(bytes, kAlignment) + (1 << 20);
  }
  allocations[address] = allocation;
  count_created(kind_of(space));
  return address;
}

void release(Space space, Address address) {
  const auto found = allocations.find(address);
  require(found != allocations.end() && found->second.space == space,
          "frees memory that it does not hold");
  const Allocation& allocation = found->second;
  // Mapping over it frees the pages and keeps the addresses taken.
  mmap(allocation.mapping, allocation.mapping_bytes, PROT_NONE,
       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  allocations.erase(found);
  count_destroyed(kind_of(space));
}

void adopt(int device, Address address, size_t bytes) {
  allocations[address] = {Space::kTorch, device, bytes, reinterpret_cast<uint8_t*>(address)};
}

bool is_live(Address address) { return containing(address) != nullptr; }

uint8_t* resolve(int device, Address address, size_t bytes) {
  const auto* found = containing(address);
  require(found || address < kFirstMapped, "reads a picture that was unmapped before it ran");
  require(found, "touches memory that is freed, or is not the device's");
  const auto& [start, allocation] = *found;
  require(bytes <= allocation.bytes - (address - start), "runs past the end of an allocation");
  require(allocation.device == device, "touches memory of another device");
  return allocation.data + (address - start);
}

STANDIN_CALL(cuMemAlloc_v2, memory_allocate);
STANDIN_RELEASE(cuMemFree_v2, memory_free<Space::kDevice>);
STANDIN_CALL(cuMemHostAlloc, pinned_allocate);
STANDIN_RELEASE(cuMemFreeHost, memory_free<Space::kPinned>);
STANDIN_CALL(cuMemcpyHtoDAsync_v2, copy_to_device);
STANDIN_CALL(cuMemcpyDtoHAsync_v2, copy_to_host);

}  // namespace standin
