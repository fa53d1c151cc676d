#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct gzFile_s;

namespace sepset {

class Spool;
struct Context;

// Each throws InputError, naming the file and the cause.

// The bytes of a file, decompressed if it is gzipped; at most limits::kFileBytes.
std::string read_bytes(const std::filesystem::path& path);
// read_bytes as valid UTF-8 without a byte order mark.
std::string read_text(const std::filesystem::path& path);
// All or nothing: a failure leaves what was at `path` untouched. Gzips if the name ends in .gz.
// Links are followed. A pipe, a device or an open stream such as /dev/stdout is written through.
void write_atomically(const std::filesystem::path& path, std::string_view bytes);
// With the folders above it, unless it is there.
void make_folder(const std::filesystem::path& path);
// For a signal handler that ends the process: removes the draft that this thread is writing.
void discard_draft() noexcept;

// In lower case, and before any .gz.
std::string extension_of(const std::filesystem::path& path);
// Equal for all the names of one regular file, also for one that is yet to be written. Empty for
// anything else, such as a pipe. Does not throw.
std::string file_identity(const std::filesystem::path& path);

// A file or pipe of any length, a piece at a time, decompressed if it is gzipped.
class ByteStream {
 public:
  explicit ByteStream(const std::filesystem::path& path);

  // How much of `into` was filled: less than all of it only at the end.
  std::size_t read(std::span<char> into);

 private:
  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

// What a pipe holds, in a temporary file that can be read again. Null for any other file.
std::shared_ptr<const Spool> copy_if_pipe(const std::filesystem::path& path,
                                          const Context& context);

// Refuses text that is not UTF-8. It is the part of `file` that starts at line `first_line`.
void require_utf8(std::string_view text, const std::string& file, std::size_t first_line = 1);

}  // namespace sepset
