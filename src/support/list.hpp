#pragma once

namespace redislock {

/// The base of an item that can be in one `List` at a time.
template <class T>
class Link {
  template <class>
  friend class List;

  T* previous_{nullptr};
  T* next_{nullptr};
};

/// A list of one word that never allocates, and does not own its items.
template <class T>
class List {
 public:
  [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
  [[nodiscard]] T& front() const noexcept { return *first_; }

  void push_back(T& item) noexcept {
    if (empty()) first_ = link(&item).previous_ = &item;
    T* const last = link(first_).previous_;
    link(&item).previous_ = last;
    link(&item).next_ = first_;
    link(last).next_ = link(first_).previous_ = &item;
  }

  void erase(T& item) noexcept {
    const Link<T> old = link(&item);
    link(old.previous_).next_ = old.next_;
    link(old.next_).previous_ = old.previous_;
    if (first_ == &item) first_ = old.next_ == &item ? nullptr : old.next_;
  }

  /// `visit` may take the item that it is given out of the list, and no other. It does not see new items.
  template <class Visit>
  void for_each(Visit visit) const {
    if (empty()) return;
    T* const last = link(first_).previous_;
    for (T* item = first_; item != nullptr;) {
      T* const next = item == last ? nullptr : link(item).next_;
      visit(*item);
      item = next;
    }
  }

 private:
  static Link<T>& link(T* item) noexcept { return *item; }

  T* first_{nullptr};
};

}  // namespace redislock
