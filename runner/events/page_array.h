// Zeroed memory straight from the kernel, for the collector's large tables.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <utility>

#include "shared/arch/arch.h"
#include "shared/base/out_of_memory.h"

namespace tinyprof::runner {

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
  [[nodiscard]] size_t size() const { return size_; }

  // Keeps the elements, and makes room for at least `size`. A large array is moved by its page tables, and not copied.
  void grow_to(size_t size) {
    if (size <= size_) return;
    size = std::max(size, 2 * size_);
    if (is_small()) {
      PageArray larger(size);
      std::copy_n(elements_, size_, larger.elements_);
      return swap(larger);
    }
    void* memory = mremap(elements_, bytes(), size * sizeof(Element), MREMAP_MAYMOVE);
    if (memory == MAP_FAILED) throw_out_of_memory();
    elements_ = static_cast<Element*>(memory);
    size_ = size;
    if (bytes() >= arch::huge_page_size) madvise(memory, bytes(), MADV_HUGEPAGE);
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
  [[nodiscard]] size_t bytes() const { return size_ * sizeof(Element); }
  // Most images are short, and two system calls would cost them more than the table does.
  [[nodiscard]] bool is_small() const { return bytes() <= 64 << 10; }

  Element* elements_ = nullptr;
  size_t size_ = 0;
};

// Spreads keys over `size` places. Their order is the same for every size, so a table grows in one sweep.
inline size_t place_of(uint64_t key, size_t size) {
  key *= 0x9e3779b97f4a7c15;
  return static_cast<uint64_t>(static_cast<unsigned __int128>((key ^ key >> 32) * 0xd6e8feb86659fd93) * size >> 64);
}

}  // namespace tinyprof::runner
