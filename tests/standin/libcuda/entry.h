// Turns a plain function into an entry point of the driver: locked, counted and open to faults.
#pragma once

#include <functional>

#include "libcuda/state.h"

namespace standin {

// A call that waits or releases does its work even when it is made to fail: the real one fails
// only to report an earlier error, and the caller has no other way to give the object back.
enum class OnFailure { kNothingHappens, kStillHappens };

using Function = void (*)();

int enter(const char* name, OnFailure on_failure, const std::function<void()>& body);
bool is_hidden(const char* name);

template <auto function, const char* name, OnFailure on_failure>
struct Entry;

template <typename... Arguments, void (*function)(Arguments...), const char* name,
          OnFailure on_failure>
struct Entry<function, name, on_failure> {
  static int call(Arguments... arguments) {
    return enter(name, on_failure, [&] { function(arguments...); });
  }
};

}  // namespace standin

// Exports `symbol` as an indirect function. `dlsym` runs the resolver at each look-up, so a test
// can hide a symbol without linking the library again.
#define STANDIN_EXPORT(symbol, function, on_failure)                                          \
  static constexpr char name_of_##symbol[] = #symbol;                                         \
  extern "C" standin::Function resolve_##symbol() {                                           \
    using Entry = standin::Entry<function, name_of_##symbol, standin::OnFailure::on_failure>; \
    return standin::is_hidden(#symbol) ? nullptr                                              \
                                       : reinterpret_cast<standin::Function>(&Entry::call);   \
  }                                                                                           \
  extern "C" void symbol() __attribute__((ifunc("resolve_" #symbol)))

#define STANDIN_CALL(symbol, function) STANDIN_EXPORT(symbol, function, kNothingHappens)
#define STANDIN_RELEASE(symbol, function) STANDIN_EXPORT(symbol, function, kStillHappens)
