// The way into the driver, where faults strike and violations are recorded.
#include "libcuda/entry.h"

#include <unistd.h>

#include <algorithm>

namespace standin {
namespace {

bool works_before_init(const std::string& name) {
  return name == "cuInit" || name == "cuDriverGetVersion" || name == "cuGetErrorName";
}

// What a lost device does not stop: they are bookkeeping on the host.
bool works_without_device(const std::string& name) {
  return works_before_init(name) || name == "cuCtxPushCurrent_v2" || name == "cuCtxPopCurrent_v2";
}

const Fault* due_fault(const std::string& name, int64_t call) {
  const auto found = state().faults.find(name);
  if (found == state().faults.end()) return nullptr;
  const Fault& fault = found->second;
  const bool due = fault.action == Fault::kFailOnce ? call == fault.call : call >= fault.call;
  return due ? &fault : nullptr;
}

}  // namespace

State& state() {
  static State& instance = *new State;
  return instance;
}

bool is_hidden(const char* name) {
  const auto& hidden = state().hidden_symbols;
  return std::find(hidden.begin(), hidden.end(), name) != hidden.end();
}

int enter(const char* entry, OnFailure on_failure, const std::function<void()>& body) {
  const std::string name = entry;
  State& shared = state();
  // Before the lock, which a thread of the parent may have held at the fork.
  if (shared.initialized_in && shared.initialized_in != getpid()) return kNotInitialized;

  std::unique_lock lock(shared.mutex);
  int result = kSuccess;
  if (const Fault* fault = due_fault(name, tally("calls." + name))) {
    tally("struck." + name);
    if (fault->action == Fault::kDrop) return kSuccess;
    if (fault->action == Fault::kLoseDevice) shared.lost_with = fault->result;
    if (fault->action == Fault::kStall) {
      shared.faults_changed.wait(lock, [&] { return !shared.faults.count(name); });
    } else {
      result = fault->result;
    }
  }
  if (shared.lost_with && !works_without_device(name)) result = shared.lost_with;
  if (result != kSuccess && on_failure == OnFailure::kNothingHappens) return result;

  try {
    require(shared.initialized_in || works_before_init(name), "is called before cuInit");
    body();
  } catch (const Violation& violation) {
    shared.violations.push_back(name + " " + violation.what());
    return kInvalidValue;
  } catch (const Refusal& refusal) {
    return refusal.result;
  }
  return result;
}

}  // namespace standin
