#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace sepset {

// A temporary file without a name, in the system's folder for such. Throws NoAnswer if it cannot be
// made, written or read.
class Spool {
 public:
  Spool() = default;
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  [[nodiscard]] std::size_t size() const { return size_; }
  // After an append: a way to open it as a file.
  [[nodiscard]] std::string path() const { return "/dev/fd/" + std::to_string(file_); }
  void append(std::span<const std::byte> bytes);
  // Threads may read at the same time.
  void read(std::size_t position, std::span<std::byte> bytes) const;

 private:
  int file_ = -1;  // made by the first append
  std::size_t size_ = 0;
};

}  // namespace sepset
