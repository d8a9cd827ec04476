// A pool on pages of its own, whose blocks are freed one by one. Try: tinyprof-analyze roots RECORDING.
#include <sys/mman.h>
#include <tinyprof.h>

#include <cstdio>
#include <new>
#include <vector>

namespace {

class Pool {
 public:
  static constexpr size_t slot_bytes = 256;

  void* allocate() {
    if (free_ == nullptr) grow();
    Slot* slot = free_;
    free_ = slot->next;
    tinyprof_allocated(&reports_, slot, slot_bytes, slot_bytes);
    return slot;
  }

  void free(void* block) {
    tinyprof_freed(&reports_, block);
    free_ = new (block) Slot{free_};
  }

 private:
  struct Slot {
    Slot* next;
  };

  void grow() {
    constexpr size_t slab_bytes = 16 << 10;
    tinyprof_begin(&reports_);
    void* slab = mmap(nullptr, slab_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab == MAP_FAILED) {
      tinyprof_allocated(&reports_, nullptr, slot_bytes, slot_bytes);
      throw std::bad_alloc();
    }
    for (size_t at = 0; at < slab_bytes; at += slot_bytes) free_ = new (static_cast<char*>(slab) + at) Slot{free_};
  }

  tinyprof_allocator reports_ = TINYPROF_ALLOCATOR("connections", TINYPROF_POOL);
  Slot* free_ = nullptr;
};

}  // namespace

int main() {
  Pool pool;
  std::vector<void*> open(100);
  for (void*& connection : open) connection = pool.allocate();
  for (size_t index = 10; index < open.size(); ++index) pool.free(open[index]);
  std::puts("10 connections left open");
}
