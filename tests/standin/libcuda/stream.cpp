// Streams and events.
#include "libcuda/stream.h"

#include <set>

#include "libcuda/entry.h"

namespace standin {
namespace {

constexpr int kTorchPriority = -1;

struct Event {
  int device;
  bool blocking;
  Stream::Mark mark;
};

auto& streams = *new Table<Stream>("stream");
auto& events = *new Table<Event>("event");
auto& torch_streams = *new std::map<Handle, std::shared_ptr<Stream>>;
auto& null_streams = *new std::map<int, std::shared_ptr<Stream>>;
auto& busy_streams = *new std::set<std::shared_ptr<Stream>>;

void priority_range(int* least, int* greatest) {
  current_device();
  if (least) *least = kLeastPriority;
  if (greatest) *greatest = kGreatestPriority;
}

void stream_create(Handle* stream, unsigned flags, int priority) {
  constexpr unsigned kNonBlocking = 1;
  require(flags == kNonBlocking, "makes a blocking stream, which takes turns with training");
  *stream = streams.add(std::make_shared<Stream>(current_device(), priority));
}

void stream_destroy(Handle stream) { streams.remove(stream); }

void stream_synchronize(Handle stream) {
  tally("spinning_waits");
  work_stream(stream)->mark().reach();
}

void stream_wait_event(Handle stream, Handle event, unsigned flags) {
  require(flags == 0, "takes no flags");
  const Stream::Mark mark = events.get(event)->mark;
  require(mark.stream != nullptr, "waits for an event that was never recorded");
  any_stream(stream)->wait_for(mark);
}

void event_create(Handle* event, unsigned flags) {
  constexpr unsigned kBlockingSync = 1, kDisableTiming = 2;
  require(!(flags & ~(kBlockingSync | kDisableTiming)), "has unknown flags");
  *event =
      events.add(std::make_shared<Event>(Event{current_device(), !!(flags & kBlockingSync), {}}));
}

void event_destroy(Handle event) { events.remove(event); }
void event_record(Handle event, Handle stream) {
  events.get(event)->mark = work_stream(stream)->mark();
}

void event_synchronize(Handle handle) {
  const auto event = events.get(handle);
  require_no_capture();
  if (!event->blocking) tally("spinning_waits");
  const Stream::Mark mark = event->mark;
  // The wait that follows each warp would otherwise hide a missing wait of the user's stream.
  const bool is_torchs = mark.stream && mark.stream->priority == kTorchPriority;
  for (int waited = 0; is_torchs && waited < setting("warp_milliseconds") && !mark.reached();
       ++waited) {
    delay(1);
  }
  mark.reach();
}

}  // namespace

void Stream::drain_all() {
  while (!busy_streams.empty()) (*busy_streams.begin())->mark().reach();
}

void Stream::enqueue(const char* name, std::function<void()> work) {
  queue_.push_back({name, std::move(work)});
  busy_streams.insert(shared_from_this());
}

void Stream::wait_for(const Mark& mark) {
  if (mark.stream.get() != this) enqueue("a wait", [mark] { mark.reach(); });
}

void Stream::Mark::reach() const {
  while (!reached()) {
    const Work work = std::move(stream->queue_.front());
    stream->queue_.pop_front();
    try {
      if (!state().lost_with) work.run();
    } catch (const Violation& violation) {
      state().violations.push_back(std::string(work.name) + " " + violation.what());
    }
    ++stream->finished_;
    if (stream->queue_.empty()) busy_streams.erase(stream);
  }
}

std::shared_ptr<Stream> any_stream(Handle handle) {
  if (handle != 0 && !torch_streams.count(handle)) return streams.get(handle);
  const auto stream = torch_stream(current_device(), handle);
  require_device(stream->device);
  return stream;
}

std::shared_ptr<Stream> work_stream(Handle handle) {
  // 1 and 2 are CUDA's names for the legacy and the per-thread default stream.
  require(handle > 2, "puts work on the null stream");
  return any_stream(handle);
}

Handle add_torch_stream(int device) {
  const Handle handle = state().next_handle += 16;
  torch_streams[handle] = std::make_shared<Stream>(device, kTorchPriority);
  return handle;
}

std::shared_ptr<Stream> torch_stream(int device, Handle handle) {
  if (handle != 0) return torch_streams.at(handle);
  auto& stream = null_streams[device];
  if (!stream) stream = std::make_shared<Stream>(device, kLeastPriority);
  return stream;
}

STANDIN_CALL(cuCtxGetStreamPriorityRange, priority_range);
STANDIN_CALL(cuStreamCreateWithPriority, stream_create);
STANDIN_RELEASE(cuStreamDestroy_v2, stream_destroy);
STANDIN_RELEASE(cuStreamSynchronize, stream_synchronize);
STANDIN_CALL(cuStreamWaitEvent, stream_wait_event);
STANDIN_CALL(cuEventCreate, event_create);
STANDIN_RELEASE(cuEventDestroy_v2, event_destroy);
STANDIN_CALL(cuEventRecord, event_record);
STANDIN_RELEASE(cuEventSynchronize, event_synchronize);

}  // namespace standin
