#include "compiler/causality/estimand.hpp"

#include <cctype>
#include <map>
#include <set>

namespace sepset::causality {
namespace {

class EstimandWriter {
 public:
  EstimandWriter(const Estimand& estimand, const Nodes& exposures,
                 FunctionRef<std::string(Node)> name)
      : parts_(estimand.parts), exposures_(exposures), name_(name) {
    for (const Node v : set_union(estimand.variables(), exposures)) taken_.insert(name(v));
    for (const Node v : set_union(parts_[estimand.root].free, exposures)) bind(v);
  }

  std::string write(PartId id) {
    const Part& part = parts_[id];
    if (part.kind == Part::Kind::probability) {
      Nodes given = part.given;
      std::ranges::stable_partition(given, [&](Node v) { return holds(exposures_, v); });
      return "P(" + list(part.variables) + (given.empty() ? "" : " | " + list(given)) + ")";
    }
    if (part.kind == Part::Kind::product) return write_product(part.operands);
    if (part.kind == Part::Kind::ratio) {
      return enclosed(part.operands[0]) + " / " + enclosed(part.operands[1]);
    }
    for (const Node v : part.variables) bind(v);
    const std::string over = list(part.variables);
    const PartId body = part.operands[0];
    std::string text = "Σ_" + (std::ranges::all_of(over, is_plain) ? over : "{" + over + "}") + " ";
    text += parts_[body].kind == Part::Kind::ratio ? enclosed(body) : write(body);
    for (const Node v : part.variables) unbind(v);
    return text;
  }

 private:
  static bool is_plain(unsigned char c) { return std::isalnum(c) != 0 || c == '\''; }

  void bind(Node v) {
    std::vector<std::string>& names = names_[v];
    std::string name = names.empty() ? name_(v) : names.back();
    while (!names.empty() && !taken_.insert(name).second) name += '\'';
    names.push_back(std::move(name));
  }

  void unbind(Node v) {
    std::vector<std::string>& names = names_[v];
    if (names.size() > 1) taken_.erase(names.back());
    names.pop_back();
  }

  std::string list(const Nodes& variables) {
    std::string text;
    for (const Node v : variables) text += (text.empty() ? "" : ", ") + names_[v].back();
    return text;
  }

  std::string enclosed(PartId id) {
    return parts_[id].kind == Part::Kind::probability ? write(id) : "[" + write(id) + "]";
  }

  // The probabilities with the most conditions first, then the ratios, then the sums.
  std::string write_product(PartIds factors) {
    std::ranges::sort(factors, {}, [&](PartId id) {
      return std::tuple(parts_[id].kind, -std::ssize(parts_[id].given), id);
    });
    std::string text;
    for (const PartId id : factors) {
      const bool open_end = id == factors.back() && parts_[id].kind == Part::Kind::sum;
      text += (text.empty() ? "" : " ") + (open_end ? write(id) : enclosed(id));
    }
    return text.empty() ? "1" : text;
  }

  const Parts& parts_;
  const Nodes& exposures_;
  FunctionRef<std::string(Node)> name_;
  std::map<Node, std::vector<std::string>> names_;  // the innermost last
  std::set<std::string> taken_;
};

}  // namespace

PartId Parts::add(Part part) {
  Nodes key{static_cast<Index>(part.kind)};
  for (const Nodes* list : {&part.variables, &part.given, &part.operands}) {
    key.insert(key.end(), list->begin(), list->end());
    key.push_back(kNone);
  }
  const PartId id = keys_.add(key);
  if (id < parts_.size()) return id;

  Nodes inside = part.given;
  part.size = static_cast<double>(part.variables.size() + part.given.size());
  for (const PartId operand : part.operands) {
    inside.insert(inside.end(), parts_[operand].free.begin(), parts_[operand].free.end());
    part.size += parts_[operand].size;
  }
  inside = as_set(std::move(inside));
  part.free = part.kind == Part::Kind::sum ? set_difference(inside, part.variables)
                                           : set_union(inside, part.variables);
  parts_.push_back(std::move(part));
  return id;
}

PartIds Parts::factors(PartId id) const {
  return parts_[id].kind == Part::Kind::product ? parts_[id].operands : PartIds{id};
}

PartId Parts::probability(Nodes variables, Nodes given) {
  if (variables.empty()) return product({});
  return add({Part::Kind::probability, std::move(variables), std::move(given)});
}

bool Parts::cancel_one(PartIds& factors) {
  PartIds ratios = factors;
  std::erase_if(ratios, [&](PartId id) { return parts_[id].kind != Part::Kind::ratio; });
  const auto replace = [&](const PartIds& old, PartId by) {
    factors = set_difference(factors, as_set(old));
    for (const PartId id : this->factors(by)) factors.push_back(id);
    std::ranges::sort(factors);
    return true;
  };
  for (const PartId id : ratios) {
    const PartId above = parts_[id].operands[0];
    const PartId below = parts_[id].operands[1];
    if (PartIds cancelled = this->factors(below); std::ranges::includes(factors, cancelled)) {
      cancelled.push_back(id);
      return replace(cancelled, above);
    }
    for (const PartId other : ratios) {
      if (parts_[other].operands[0] == below) {
        return replace({id, other}, ratio(above, parts_[other].operands[1]));
      }
    }
  }
  return false;
}

PartId Parts::product(const PartIds& factors) {
  PartIds flat;
  for (const PartId id : factors) {
    for (const PartId factor : this->factors(id)) flat.push_back(factor);
  }
  std::ranges::sort(flat);
  while (cancel_one(flat)) continue;
  return flat.size() == 1 ? flat[0] : add({.operands = std::move(flat)});
}

PartId Parts::ratio(PartId numerator, PartId denominator) {
  const PartIds above = set_difference(factors(numerator), factors(denominator));
  const PartIds below = set_difference(factors(denominator), factors(numerator));
  if (below.empty()) return product(above);
  return add({.kind = Part::Kind::ratio, .operands = {product(above), product(below)}});
}

PartId Parts::sum(Nodes variables, PartId body) {
  if (variables.empty()) return body;
  return add({.kind = Part::Kind::sum, .variables = std::move(variables), .operands = {body}});
}

Nodes Estimand::variables() const {
  Nodes variables;
  std::vector<bool> used(root + 1);
  used[root] = true;
  for (PartId id = root + 1; id-- > 0;) {
    if (!used[id]) continue;
    variables.insert(variables.end(), parts[id].free.begin(), parts[id].free.end());
    for (const PartId operand : parts[id].operands) used[operand] = true;
  }
  return as_set(std::move(variables));
}

Estimand adjustment_formula(const Nodes& exposures, const Nodes& outcomes, const Nodes& set) {
  Estimand estimand;
  Parts& parts = estimand.parts;
  estimand.root =
      parts.sum(set, parts.product({parts.probability(outcomes, set_union(exposures, set)),
                                    parts.probability(set, {})}));
  return estimand;
}

std::string estimand_text(const Estimand& estimand, const Nodes& exposures,
                          FunctionRef<std::string(Node)> name) {
  return EstimandWriter(estimand, exposures, name).write(estimand.root);
}

}  // namespace sepset::causality
