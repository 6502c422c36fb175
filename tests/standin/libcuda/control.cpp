// What the tests call: settings, faults and tallies, and the work that torch would give the driver.
// None of it is counted, checked or struck by a fault.
#include <cstring>

#include "libcuda/memory.h"
#include "libcuda/stream.h"

namespace standin {
namespace {

using Lock = std::lock_guard<std::mutex>;
auto& torch_marks = *new std::vector<Stream::Mark>;

// The text lasts until the thread's next call.
const char* keep(std::string text) {
  thread_local std::string kept;
  kept = std::move(text);
  return kept.c_str();
}

}  // namespace

extern "C" {

void standin_use_libavcodec(const char* path) { state().libavcodec = path; }
void standin_hide(const char* symbol) { state().hidden_symbols.push_back(symbol); }

bool standin_set(const char* name, int64_t value) {
  const Lock lock(state().mutex);
  const auto found = state().settings.find(name);
  if (found != state().settings.end()) found->second = value;
  return found != state().settings.end();
}

// `nth` counts from now: 1 is the next call.
void standin_inject(const char* name, Fault::Action action, int64_t nth, int result) {
  const Lock lock(state().mutex);
  state().faults[name] = {action, tally(std::string("calls.") + name, 0) + nth, result};
}

void standin_clear_faults() {
  const Lock lock(state().mutex);
  state().faults.clear();
  state().faults_changed.notify_all();
}

const char* standin_tallies() {
  const Lock lock(state().mutex);
  std::string lines;
  for (const auto& [name, count] : state().tallies) {
    lines += name + " " + std::to_string(count) + "\n";
  }
  return keep(lines);
}

const char* standin_take_violations() {
  const Lock lock(state().mutex);
  Stream::drain_all();
  std::string lines;
  for (const std::string& violation : state().violations) lines += violation + "\n";
  state().violations.clear();
  return keep(lines);
}

Handle standin_torch_stream(int device) {
  const Lock lock(state().mutex);
  return add_torch_stream(device);
}

void standin_torch_adopt(int device, Address address, size_t bytes) {
  const Lock lock(state().mutex);
  adopt(device, address, bytes);
}

void standin_torch_copy(int device, Handle stream, void* to, const void* from, size_t bytes) {
  const Lock lock(state().mutex);
  torch_stream(device, stream)->enqueue("torch", [=] { memcpy(to, from, bytes); });
}

size_t standin_torch_mark(int device, Handle stream) {
  const Lock lock(state().mutex);
  torch_marks.push_back(torch_stream(device, stream)->mark());
  return torch_marks.size() - 1;
}

void standin_torch_wait(int device, Handle stream, size_t mark) {
  const Lock lock(state().mutex);
  torch_stream(device, stream)->wait_for(torch_marks.at(mark));
}

bool standin_torch_reached(size_t mark) {
  const Lock lock(state().mutex);
  return torch_marks.at(mark).reached();
}

void standin_torch_reach(size_t mark) {
  const Lock lock(state().mutex);
  torch_marks.at(mark).reach();
}

}  // extern "C"
}  // namespace standin
