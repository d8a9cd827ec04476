// A standard memory resource as a bump allocator. Try: tinyprof-analyze RECORDING.
#include <tinyprof.h>

#include <cstdio>
#include <memory_resource>
#include <vector>

int main() {
  tinyprof::Resource<std::pmr::monotonic_buffer_resource> frame("frame", TINYPROF_BUMP, 4096);
  for (int tick = 0; tick < 5; ++tick) {
    for (int entity = 0; entity < 20; ++entity) {
      const std::pmr::vector<double> positions(100, &frame);
    }
    frame.release();
  }
  std::puts("5 frames");
}
