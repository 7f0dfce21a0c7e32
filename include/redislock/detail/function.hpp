#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace redislock::detail {

template <class Signature>
class Function;

/// C++23's `std::move_only_function`, as far as it is needed: handlers own guards, which cannot be
/// copied. Small callables are kept without an allocation.
template <class... Arguments>
class Function<void(Arguments...)> {
 public:
  Function() noexcept = default;

  template <class Callable>
  requires(!std::same_as<Callable, Function> && std::invocable<Callable&, Arguments...>)
      Function(Callable callable) {
    if constexpr (fits<Callable>) {
      store(std::move(callable));
    } else {
      store([boxed = std::make_unique<Callable>(std::move(callable))](Arguments... arguments) {
        (*boxed)(std::forward<Arguments>(arguments)...);
      });
    }
  }

  Function(Function&& other) noexcept { take(other); }

  Function& operator=(Function&& other) noexcept {
    if (this != &other) {
      reset();
      take(other);
    }
    return *this;
  }

  ~Function() { reset(); }

  explicit operator bool() const noexcept { return table_ != nullptr; }

  void operator()(Arguments... arguments) {
    table_->call(storage_.data(), std::forward<Arguments>(arguments)...);
  }

 private:
  static constexpr std::size_t capacity = 56;
  static constexpr std::size_t alignment = alignof(void*);

  template <class Callable>
  static constexpr bool fits = sizeof(Callable) <= capacity&& std::alignment_of_v<Callable> <=
                               alignment&& std::is_nothrow_move_constructible_v<Callable>;

  struct Table {
    void (*call)(void* self, Arguments&&...);
    void (*relocate)(void* self, void* to) noexcept;
    void (*destroy)(void* self) noexcept;
  };

  template <class Callable>
  struct Stored {
    static Callable& at(void* self) noexcept { return *std::launder(static_cast<Callable*>(self)); }
    static void call(void* self, Arguments&&... arguments) {
      at(self)(std::forward<Arguments>(arguments)...);
    }
    static void destroy(void* self) noexcept { at(self).~Callable(); }
    static void relocate(void* self, void* to) noexcept {
      ::new (to) Callable(std::move(at(self)));
      destroy(self);
    }
    static constexpr Table table{&call, &relocate, &destroy};
  };

  template <class Callable>
  void store(Callable callable) noexcept {
    ::new (static_cast<void*>(storage_.data())) Callable(std::move(callable));
    table_ = &Stored<Callable>::table;
  }

  void take(Function& other) noexcept {
    table_ = std::exchange(other.table_, nullptr);
    if (table_ != nullptr) table_->relocate(other.storage_.data(), storage_.data());
  }

  void reset() noexcept {
    if (table_ != nullptr) std::exchange(table_, nullptr)->destroy(storage_.data());
  }

  const Table* table_{nullptr};
  alignas(alignment) std::array<std::byte, capacity> storage_;
};

}  // namespace redislock::detail
