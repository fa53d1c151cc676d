#include "runtime/support/spool.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "runtime/support/no_answer.hpp"

namespace sepset {
namespace {

[[noreturn]] void refuse_spool(std::error_code cause = {errno, std::generic_category()}) {
  throw NoAnswer(NoAnswer::Reason::too_large,
                 "the cases need a temporary file, which failed: " + cause.message());
}

// Calls move(done) until it has moved `size` bytes.
template <class Move>
void move_all(std::size_t size, Move move) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = move(done);
    if (moved == 0 || (moved < 0 && errno != EINTR)) refuse_spool();
    done += moved > 0 ? moved : 0;
  }
}

}  // namespace

Spool::~Spool() {
  if (file_ >= 0) close(file_);
}

void Spool::append(std::span<const std::byte> bytes) {
  if (file_ < 0) {
    std::error_code error;
    std::string name = std::filesystem::temp_directory_path(error) / "sepset-XXXXXX";
    if (error) refuse_spool(error);
    file_ = mkstemp(name.data());
    if (file_ < 0) refuse_spool();
    unlink(name.c_str());
  }
  move_all(bytes.size(),
           [&](std::size_t done) { return write(file_, &bytes[done], bytes.size() - done); });
  size_ += bytes.size();
}

void Spool::read(std::size_t position, std::span<std::byte> bytes) const {
  move_all(bytes.size(), [&](std::size_t done) {
    return pread(file_, &bytes[done], bytes.size() - done, static_cast<off_t>(position + done));
  });
}

}  // namespace sepset
