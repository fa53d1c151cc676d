#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "compiler/editing/document.hpp"

namespace sepset::cli::lsp {

// Checks the open documents on a thread of its own, so that no request waits behind a large model.
// Each version gets a quick check, unless a newer one comes first. What that leaves out is checked
// only for a version that was opened or saved.
class Checker {
 public:
  struct Version {
    std::string uri;
    std::int64_t number = 0;
    std::shared_ptr<const Document> document;
  };
  struct Result {
    Version version;
    Checked checked;
  };
  using Publish = std::function<void(const Result&)>;

  explicit Checker(Publish publish);
  ~Checker();
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;

  void submit(Version version, bool whole);
  // Nothing is published for it afterwards.
  void forget(const std::string& uri);
  // The newest result, or null. It first waits a while for the check of the newest version.
  std::shared_ptr<const Result> latest(const std::string& uri, std::chrono::milliseconds patience);

 private:
  struct Entry {
    Version version;
    bool wants_quick = false;
    bool wants_whole = false;
    QuickCheck quick;
    std::shared_ptr<const Result> result;
  };

  void work();
  void check(std::unique_lock<std::mutex>& lock, const Entry& job);

  Publish publish_;
  std::mutex guard_;
  std::condition_variable changed_;
  std::map<std::string, Entry> entries_;
  std::atomic<bool> outdated_ = false;  // the check in hand is to give way
  bool closing_ = false;
  std::jthread thread_;
};

}  // namespace sepset::cli::lsp
