#pragma once

namespace bulkhead::detail {

/// Left uninitialised until the item joins a list: most never do.
template <class T>
struct ListLink {
  T* previous;
  T* next;
};

/// An intrusive first-in, first-out list whose items can also leave from the middle.
template <class T, ListLink<T> T::* Link>
class List {
 public:
  bool empty() const noexcept { return first_ == nullptr; }
  T* front() const noexcept { return first_; }
  T* after(const T& item) const noexcept { return (item.*Link).next; }

  void push_back(T& item) noexcept {
    item.*Link = {last_, nullptr};
    (last_ != nullptr ? (last_->*Link).next : first_) = &item;
    last_ = &item;
  }

  void push_front(T& item) noexcept {
    item.*Link = {nullptr, first_};
    (first_ != nullptr ? (first_->*Link).previous : last_) = &item;
    first_ = &item;
  }

  void remove(T& item) noexcept {
    const auto [previous, next] = item.*Link;
    (previous != nullptr ? (previous->*Link).next : first_) = next;
    (next != nullptr ? (next->*Link).previous : last_) = previous;
  }

  T* pop_front() noexcept {
    T* item = first_;
    if (item != nullptr) remove(*item);
    return item;
  }

 private:
  T* first_ = nullptr;
  T* last_ = nullptr;
};

/// As `List`, at one pointer an item, for items that leave from the front only.
template <class T, T* T::* Next>
class Fifo {
 public:
  bool empty() const noexcept { return first_ == nullptr; }
  T* front() const noexcept { return first_; }

  void push_back(T& item) noexcept {
    item.*Next = nullptr;
    (first_ != nullptr ? last_->*Next : first_) = &item;
    last_ = &item;
  }

  T* pop_front() noexcept {
    T* item = first_;
    if (item != nullptr) first_ = item->*Next;
    return item;
  }

 private:
  T* first_ = nullptr;
  T* last_ = nullptr;
};

}  // namespace bulkhead::detail
