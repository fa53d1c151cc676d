#pragma once

#include <algorithm>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/model/model.hpp"

namespace sepset {

using QueryGroup = std::vector<const Query*>;

// The items that are alike, in the order of each group's first. Those that are have equal hashes.
template <class Item, class Hash, class Alike>
std::vector<std::vector<Item>> group_alike(const std::vector<Item>& items, Hash hash, Alike alike) {
  std::vector<std::vector<Item>> groups;
  std::unordered_map<std::uint64_t, std::vector<std::size_t>> by_hash;
  for (const Item& item : items) {
    std::vector<std::size_t>& known = by_hash[hash(item)];
    const auto same =
        std::ranges::find_if(known, [&](std::size_t g) { return alike(groups[g].front(), item); });
    if (same != known.end()) {
      groups[*same].push_back(item);
    } else {
      known.push_back(groups.size());
      groups.push_back({item});
    }
  }
  return groups;
}

// The numeric queries, by their own evidence.
std::vector<QueryGroup> group_by_evidence(const Model& model, std::span<const Query> queries);

// Whether two numeric queries are answered on one graph; and if so, by one call to the engine.
bool share_graph(const Query& a, const Query& b);
bool share_call(const Query& a, const Query& b);
// The groups of those, among queries with the same evidence.
std::vector<QueryGroup> group_by_graph(const Model& model, const QueryGroup& queries);
std::vector<QueryGroup> group_by_call(const QueryGroup& queries);

}  // namespace sepset
