#pragma once

#include <cstring>
#include <span>

#include "runtime/support/lists.hpp"
#include "runtime/support/random.hpp"

namespace sepset {

// Numbers each list that differs, bit for bit, from those before it.
template <class Item>
class DistinctLists {
 public:
  // The list's number, which is size() - 1 afterwards if it is new.
  Index add(std::span<const Item> list) {
    if (2 * hashes_.size() >= slots_.size()) grow();
    const std::uint32_t hash = hash_of(list);
    for (std::size_t at = hash;; ++at) {
      Index& slot = slots_[at & (slots_.size() - 1)];
      if (slot == kNone) {
        lists_.add(list);
        hashes_.push_back(hash);
        return slot = size() - 1;
      }
      if (hashes_[slot] == hash && same(lists_[slot], list)) return slot;
    }
  }

  // The list's number, or kNone.
  [[nodiscard]] Index find(std::span<const Item> list) const {
    if (slots_.empty()) return kNone;
    const std::uint32_t hash = hash_of(list);
    for (std::size_t at = hash;; ++at) {
      const Index slot = slots_[at & (slots_.size() - 1)];
      if (slot == kNone || (hashes_[slot] == hash && same(lists_[slot], list))) return slot;
    }
  }

  [[nodiscard]] Index size() const { return lists_.size(); }
  std::span<const Item> operator[](Index i) const { return lists_[i]; }

 private:
  static bool same(std::span<const Item> a, std::span<const Item> b) {
    return a.size() == b.size() &&
           (a.empty() || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
  }
  static std::uint32_t hash_of(std::span<const Item> list) {
    std::uint64_t hash = 0;
    for (const Item& item : list) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, &item, sizeof(Item));
      hash = (hash ^ hash >> 29 ^ bits) * 0x9e3779b97f4a7c15ULL;
    }
    return static_cast<std::uint32_t>(mix_bits(hash));
  }
  void grow() {
    slots_.assign(std::max<std::size_t>(16, 4 * slots_.size()), kNone);
    for (Index i = 0; i < size(); ++i) {
      std::size_t at = hashes_[i];
      while (slots_[at & (slots_.size() - 1)] != kNone) ++at;
      slots_[at & (slots_.size() - 1)] = i;
    }
  }

  ListsOf<Item, std::size_t> lists_;
  Buffer<std::uint32_t> hashes_;
  Buffer<Index> slots_;
};

}  // namespace sepset
