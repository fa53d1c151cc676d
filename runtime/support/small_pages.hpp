#pragma once

namespace sepset {

// While one lives, this thread's buffers of up to 32 MiB ask for no huge pages. It is for short
// work that passes over its memory only a few times, in order. Huge pages save little there, and
// where a virtual machine has given idle ones back to its host, they take several times as long to
// touch.
class SmallPages {
 public:
  SmallPages();
  ~SmallPages();
  SmallPages(const SmallPages&) = delete;
  SmallPages& operator=(const SmallPages&) = delete;
};

}  // namespace sepset
