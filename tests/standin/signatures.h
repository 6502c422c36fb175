// Whether two functions are called in the same way, whatever their types are named.
#pragma once

#include <type_traits>

template <typename Ours, typename Theirs>
constexpr bool same_argument() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using A = std::remove_pointer_t<Ours>;
    using B = std::remove_pointer_t<Theirs>;
    if constexpr (std::is_scalar_v<A> && std::is_scalar_v<B>) return sizeof(A) == sizeof(B);
    return true;
  }
  return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
}

template <typename Ours, typename Theirs>
constexpr bool kSameSignature = false;

template <typename... Ours, typename... Theirs>
constexpr bool kSameSignature<int (*const)(Ours...), CUresult(Theirs...)> =
    (same_argument<Ours, Theirs>() && ...);
