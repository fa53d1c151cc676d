#pragma once

#include <initializer_list>
#include <memory>
#include <memory_resource>
#include <unordered_set>

#include "runtime/formula/formula.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset::formula {

// Makes and owns formulas. It folds constants and shares equal nodes, but never drops a variable
// because of a number: `0 * x` still mentions x. Operands may belong to builders that outlive it.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  virtual ~Builder() = default;

  Scalar make(const Node& node);
  Scalar make(Op op, std::initializer_list<Scalar> operands) {
    return make({.op = op, .operands = operands});
  }
  // For the operations that have a detail, which the builder keeps alive.
  Scalar make(Node node, const std::shared_ptr<const void>& detail);
  Scalar leaf(Op op, std::size_t slot) {
    return make({.op = op, .slot = static_cast<std::uint32_t>(slot)});
  }
  // A copy that lives as long as the nodes.
  std::string_view keep(std::string_view text);

  // Rebuilds `root`, operands first. `replace` sees each old node and its new operands.
  using Replacement = FunctionRef<Scalar(const Node&, std::span<const Scalar>)>;
  Scalar rewrite(Scalar root, Replacement replace);
  // The same for formulas that share their nodes.
  std::vector<Scalar> rewrite_all(std::span<const Scalar> roots, Replacement replace);
  Scalar remake(const Node& node, std::span<const Scalar> operands);

  [[nodiscard]] std::size_t size() const { return nodes_.size(); }

 private:
  struct Hash {
    std::size_t operator()(const Node* node) const;
  };
  struct Same {
    bool operator()(const Node* a, const Node* b) const;
  };

  // Sees each new node first, and may throw.
  virtual void admit(const Node& /*node*/) const {}
  Scalar intern(const Node& node);

  std::pmr::monotonic_buffer_resource memory_{512};
  std::pmr::unordered_set<const Node*, Hash, Same> nodes_{&memory_};
  std::vector<std::shared_ptr<const void>> details_;
};

}  // namespace sepset::formula
