// Zeroed memory straight from the kernel, for large tables.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <initializer_list>
#include <new>
#include <span>
#include <utility>

#include "shared/arch/arch.h"
#include "shared/base/out_of_memory.h"

namespace tinyprof {

// Only the pages that are touched cost memory.
template <class Element>
class PageArray {
 public:
  explicit PageArray(size_t size) : size_(size) {
    if (is_small()) {
      elements_ = static_cast<Element*>(calloc(size + 1, sizeof(Element)));
      if (elements_ == nullptr) throw_out_of_memory();
      return;
    }
    void* memory = mmap(nullptr, bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw_out_of_memory();
    if (bytes() >= arch::huge_page_size) madvise(memory, bytes(), MADV_HUGEPAGE);
    elements_ = static_cast<Element*>(memory);
  }
  PageArray(PageArray&& other) noexcept { swap(other); }
  ~PageArray() { is_small() ? free(elements_) : void(munmap(elements_, bytes())); }

  void swap(PageArray& other) noexcept {
    std::swap(elements_, other.elements_);
    std::swap(size_, other.size_);
  }

  Element& operator[](size_t index) const { return elements_[index]; }
  [[nodiscard]] Element* data() const { return elements_; }
  [[nodiscard]] size_t size() const { return size_; }

  // Keeps the elements, and makes room for at least `size`. A large array is moved by its page tables, and not copied.
  void grow_to(size_t size) {
    if (size > size_) move_to_larger(std::max(size, 2 * size_));
  }
  // The index may be past the end.
  void prefetch(size_t index) const { arch::prefetch(elements_ + std::min(index, size_)); }

  // Visits every element once, giving the memory back on the way, so that a table is never held twice while it grows.
  template <class Visit>
  void consume(Visit visit) {
    constexpr size_t stride = 2 * arch::huge_page_size / sizeof(Element);
    for (size_t index = 0; index < size_; ++index) {
      visit(elements_[index]);
      if (index % stride == stride - 1) madvise(elements_, arch::page_floor(index * sizeof(Element)), MADV_DONTNEED);
    }
  }

 private:
  [[gnu::noinline]] void move_to_larger(size_t size) {
    if (is_small()) {
      PageArray larger(size);
      std::copy_n(elements_, size_, larger.elements_);
      return swap(larger);
    }
    // The kernel aligns a mapping to huge pages only if its size is a multiple of theirs.
    const size_t unit = size * sizeof(Element) >= arch::huge_page_size ? arch::huge_page_size : sizeof(Element);
    const size_t new_bytes = (size * sizeof(Element) + unit - 1) / unit * unit;
    void* memory = mremap(elements_, bytes(), new_bytes, MREMAP_MAYMOVE);
    if (memory == MAP_FAILED) throw_out_of_memory();
    elements_ = static_cast<Element*>(memory);
    size_ = new_bytes / sizeof(Element);
    if (new_bytes >= arch::huge_page_size) madvise(memory, new_bytes, MADV_HUGEPAGE);
  }

  [[nodiscard]] size_t bytes() const { return size_ * sizeof(Element); }
  // Most images are short, and two system calls would cost them more than the table does.
  [[nodiscard]] bool is_small() const { return bytes() <= 64 << 10; }

  Element* elements_ = nullptr;
  size_t size_ = 0;
};

// For a list that may grow to millions of elements, where std::vector would copy them and touch twice the memory.
template <class Element>
class PageVector {
 public:
  PageVector() = default;
  PageVector(std::initializer_list<Element> elements) { append(elements); }
  PageVector(const PageVector& other) { append(other); }
  PageVector(PageVector&& other) noexcept : room_(std::move(other.room_)), size_(std::exchange(other.size_, 0)) {}
  PageVector& operator=(PageVector other) noexcept {
    room_.swap(other.room_);
    size_ = other.size_;
    return *this;
  }

  [[gnu::always_inline]] void push_back(Element element) {
    if (size_ == room_.size()) [[unlikely]] {
      room_.grow_to(size_ + 16);
    }
    room_[size_++] = element;
  }
  // The new elements are zeroed.
  void grow_to(size_t size) {
    room_.grow_to(size);
    size_ = std::max(size_, size);
  }
  void append(std::span<const Element> elements) {
    room_.grow_to(size_ + elements.size());
    std::ranges::copy(elements, room_.data() + size_);
    size_ += elements.size();
  }

  Element& operator[](size_t index) { return room_[index]; }
  const Element& operator[](size_t index) const { return room_[index]; }
  void prefetch(size_t index) const { room_.prefetch(index); }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] const Element* begin() const { return room_.data(); }
  [[nodiscard]] const Element* end() const { return begin() + size_; }

 private:
  PageArray<Element> room_{0};
  size_t size_ = 0;
};

// Spreads keys over `size` places. Their order is the same for every size, so a table grows in one sweep.
inline size_t place_of(uint64_t key, size_t size) {
  key *= 0x9e3779b97f4a7c15;
  return static_cast<uint64_t>(static_cast<unsigned __int128>((key ^ key >> 32) * 0xd6e8feb86659fd93) * size >> 64);
}

}  // namespace tinyprof
