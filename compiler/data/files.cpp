#include "compiler/data/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <optional>
#include <system_error>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/diagnostics/unicode.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/limits.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/spool.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kPiece = 1U << 16;
constexpr std::size_t kLongestWrite = 1U << 22;  // a signal waits for a write to a file to end
constexpr int kMostLinks = 40;

thread_local std::atomic<const char*> current_draft = nullptr;

std::string describe_errno(int code) {
  std::string text = std::generic_category().message(code);
  text[0] = static_cast<char>(std::tolower(text[0]));
  return text;
}

[[noreturn]] void cannot(std::string_view verb, const fs::path& path, std::string_view cause) {
  throw InputError(fmt::format("cannot {} '{}': {}", verb, path.string(), cause));
}

std::string gzip(std::string_view bytes) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, deflateEnd);
  std::string packed;
  for (int status = Z_OK; status != Z_STREAM_END;) {
    const std::size_t offered = std::min(bytes.size(), kPiece);
    packed.resize(packed.size() + kPiece);
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(packed.data() + packed.size() - kPiece);
    stream.avail_out = kPiece;
    status = deflate(&stream, offered == bytes.size() ? Z_FINISH : Z_NO_FLUSH);
    bytes.remove_prefix(offered - stream.avail_in);
    packed.resize(packed.size() - stream.avail_out);
  }
  return packed;
}

// Returns errno, or 0.
int write_and_close(int file, std::string_view bytes, bool sync) {
  if (file < 0) return errno;
  int fault = 0;
  while (!bytes.empty() && fault == 0) {
    const ssize_t written = ::write(file, bytes.data(), std::min(bytes.size(), kLongestWrite));
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      fault = errno;
    }
  }
  if (fault == 0 && sync && ::fsync(file) != 0) fault = errno;
  if (::close(file) != 0 && fault == 0) fault = errno;
  return fault;
}

// The folder that holds `path`, without links; empty if there is none.
fs::path real_folder(const fs::path& path) {
  std::error_code missing;
  return fs::canonical(path.has_parent_path() ? path.parent_path() : ".", missing);
}

// Whether this names a process's open stream, as /dev/fd/1 does. Its link may lead to a file that
// others are writing to.
bool is_stream(const fs::path& path) {
  const fs::path folder = real_folder(path);
  return folder == "/dev/fd" ||
         (folder.string().starts_with("/proc/") && folder.filename() == "fd");
}

// Where a chain of links ends, whether or not there is a file. A loop ends at a link.
fs::path follow_links(fs::path path) {
  for (int hop = 0; hop < kMostLinks && !is_stream(path); ++hop) {
    std::error_code no_link;
    const fs::path next = fs::read_symlink(path, no_link);
    if (no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

// The descriptor by which this process already writes to `target`, which `status` describes.
std::optional<int> find_descriptor(const fs::path& target, const struct stat& status) {
  const std::string name = target.filename().string();
  int named = STDOUT_FILENO;
  if (is_stream(target)) std::from_chars(name.data(), name.data() + name.size(), named);
  for (const int descriptor : {named, STDOUT_FILENO, STDERR_FILENO}) {
    struct stat open{};
    if (::fstat(descriptor, &open) == 0 && open.st_dev == status.st_dev &&
        open.st_ino == status.st_ino && (::fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY) {
      return descriptor;
    }
  }
  return std::nullopt;
}

// Writes beside the target and renames. `old` is null for a new file. Returns errno, or 0.
int replace(const fs::path& target, const struct stat* old, std::string_view bytes) {
  const mode_t mode = old != nullptr ? old->st_mode & 0777 : 0666;
  for (int attempt = 0;; ++attempt) {
    const fs::path draft =
        target.parent_path() / fmt::format(".sepset-{}-{}.tmp", ::getpid(), attempt);
    current_draft = draft.c_str();
    const int file = ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file >= 0 && old != nullptr) {  // Best effort: not every user or file system may set these.
      std::ignore = ::fchown(file, old->st_uid, old->st_gid);
      std::ignore = ::fchmod(file, mode);
    }
    int fault = write_and_close(file, bytes, old != nullptr);
    if (fault == 0 && ::rename(draft.c_str(), target.c_str()) != 0) fault = errno;
    if (fault != 0 && file >= 0) ::unlink(draft.c_str());
    current_draft = nullptr;
    if (file >= 0 || fault != EEXIST) return fault;
  }
}

// Returns errno, or 0.
int deliver(const fs::path& path, std::string_view bytes) {
  const fs::path target = follow_links(path);
  struct stat old{};
  if (::stat(target.c_str(), &old) != 0) {
    return errno == ENOENT ? replace(target, nullptr, bytes) : errno;
  }
  // Opening it anew would start at another position, and a socket cannot be opened at all.
  if (const std::optional<int> descriptor = find_descriptor(target, old)) {
    return write_and_close(::fcntl(*descriptor, F_DUPFD_CLOEXEC, 0), bytes, false);
  }
  if (!S_ISREG(old.st_mode) || is_stream(target)) {
    const int position = S_ISREG(old.st_mode) ? O_APPEND : 0;
    return write_and_close(::open(target.c_str(), O_WRONLY | O_CLOEXEC | position), bytes, false);
  }
  return ::access(target.c_str(), W_OK) == 0 ? replace(target, &old, bytes) : errno;
}

}  // namespace

ByteStream::ByteStream(const fs::path& path)
    : name_(path.string()), file_(gzopen(name_.c_str(), "rbe"), gzclose) {
  if (!file_) cannot("read", path, describe_errno(errno));
}

std::size_t ByteStream::read(std::span<char> into) {
  const std::size_t count = gzfread(into.data(), 1, into.size(), file_.get());
  const int system_fault = errno;
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) cannot("read", name_, describe_errno(system_fault));
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  if (status != Z_OK) cannot("read", name_, "its gzip data is damaged or cut short");
  return count;
}

std::shared_ptr<const Spool> copy_if_pipe(const fs::path& path, const Context& context) {
  if (std::error_code missing; !fs::is_other(path, missing)) return nullptr;
  ByteStream stream(path);
  auto copy = std::make_shared<Spool>();
  for (std::vector<char> piece(1U << 16); !piece.empty();) {
    context.throw_if_stopped();
    piece.resize(stream.read(piece));
    copy->append(std::as_bytes(std::span(piece)));
  }
  return copy;
}

std::string read_bytes(const fs::path& path) {
  ByteStream stream(path);
  const auto check_size = [&](std::size_t size) {
    if (size <= limits::kFileBytes) return;
    cannot("read", path, "it holds more than the limit of " + format_bytes(limits::kFileBytes));
  };
  std::string bytes;
  std::error_code unknown;
  if (const auto size = fs::file_size(path, unknown); !unknown) {
    check_size(size);
    bytes.reserve(size);
  }
  std::string piece(kPiece, '\0');
  while (const std::size_t count = stream.read(piece)) {
    check_size(bytes.size() + count);
    bytes.append(piece, 0, count);
  }
  return bytes;
}

void require_utf8(std::string_view text, const std::string& file, std::size_t first_line) {
  const std::size_t at = std::min(unicode::find_invalid(text), text.find('\0'));
  if (at == std::string_view::npos) return;
  const std::string_view before = text.substr(0, at);
  const std::size_t line = first_line + std::count(before.begin(), before.end(), '\n');
  const std::size_t column = 1 + unicode::width(before.substr(before.rfind('\n') + 1));
  throw InputError(
      error_at(Location{file, line, column},
               fmt::format("the file is not UTF-8 text (byte 0x{:02X})",
                           static_cast<std::uint8_t>(text[at])),
               "save it with the encoding UTF-8 (in a spreadsheet, as \"CSV UTF-8\")"));
}

std::string read_text(const fs::path& path) {
  std::string text = read_bytes(path);
  if (text.starts_with(unicode::kByteOrderMark)) text.erase(0, unicode::kByteOrderMark.size());
  require_utf8(text, path.string());
  return text;
}

void write_atomically(const fs::path& path, std::string_view bytes) {
  const bool compressed = lower_case(path.extension().string()) == ".gz";
  const int fault = compressed ? deliver(path, gzip(bytes)) : deliver(path, bytes);
  if (fault != 0) cannot("write", path, describe_errno(fault));
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) cannot("make the folder", path, error.message());
}

void discard_draft() noexcept {
  if (const char* draft = current_draft) ::unlink(draft);
}

std::string extension_of(const std::filesystem::path& path) {
  const std::string last = lower_case(path.extension().string());
  return last == ".gz" ? lower_case(path.stem().extension().string()) : last;
}

std::string file_identity(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0) {
    return S_ISREG(status.st_mode) ? fmt::format("{}:{}", status.st_dev, status.st_ino) : "";
  }
  const fs::path target = follow_links(path);
  const fs::path folder = real_folder(target);
  return folder.empty() ? "" : (folder / target.filename()).string();
}

}  // namespace sepset
