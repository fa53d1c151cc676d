#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "compiler/model/model.hpp"

namespace sepset {

struct MarkKind {
  std::string_view name;
  std::vector<VarId> CausalMarks::* variables;
};
inline constexpr std::array<MarkKind, 5> kMarkKinds{{{"exposure", &CausalMarks::exposures},
                                                     {"outcome", &CausalMarks::outcomes},
                                                     {"latent", &CausalMarks::latent},
                                                     {"adjusted", &CausalMarks::adjusted},
                                                     {"selected", &CausalMarks::selected}}};

// All that a .dagitty file says. Its nodes go by name, since a fit sums the latent ones out.
struct Diagram {
  struct Attribute {
    std::string key;
    std::optional<std::string> value;
  };
  using Attributes = std::vector<Attribute>;  // of two with one key, the later counts

  struct Node {
    std::string name;
    Attributes attributes;  // a mark has its name in kMarkKinds, and no value
  };
  struct Edge {
    VarId from = 0;  // positions in `nodes`
    VarId to = 0;
    bool confounded = false;
    Attributes attributes;
  };

  std::string name;
  Attributes attributes;
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  bool commented = false;  // the file has comments, which are not kept
};

}  // namespace sepset
