#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/independence/separation.hpp"
#include "compiler/model/model.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

inline constexpr std::size_t kMaxPictureNodes = 20'000;
inline constexpr std::size_t kMaxPictureEdges = 100'000;

enum class View : std::uint8_t {
  model,     // plate notation: a node for each declaration
  unrolled,  // a node for each variable
  moral,
  factor,
  junction_tree,
};
inline constexpr std::array<std::string_view, 5> kViewNames{"model", "unrolled", "moral", "factor",
                                                            "junction-tree"};

// What to draw, in no particular format. All text is plain. The nodes of variables come first, in
// the model's order.
struct Picture {
  enum class Layout : std::uint8_t {
    ranked,   // parents above children
    springs,  // for a graph without arrows
    pinned,   // every node has a position
  };

  struct Bar {
    std::string state;
    double probability = 0;
  };

  struct Node {
    enum class Kind : std::uint8_t { variable, conditional, term, hidden, clique };
    enum class Observed : std::uint8_t { no, partly, wholly };

    Kind kind = Kind::variable;
    std::string name;                  // unique
    std::string label;                 // may be empty
    std::string value;                 // of a single observed variable
    VarRange variables{0, 0};          // that a variable node stands for
    std::vector<std::string> members;  // of a clique
    std::vector<Bar> bars;             // a posterior
    std::optional<std::size_t> box;    // the innermost one that holds it
    Observed observed = Observed::no;
    std::uint8_t marks = 0;  // a bit for each list of CausalMarks, the first lowest
    bool deterministic = false;
    bool highlighted = false;
    double x = 0;  // in sites, if pinned
    double y = 0;
  };

  struct Edge {
    enum class Kind : std::uint8_t { directed, undirected, confounded, married, separator };

    std::size_t from = 0;  // drawn above `to`, where that is possible
    std::size_t to = 0;
    Kind kind = Kind::undirected;
    std::string label;
    std::vector<std::string> members;  // of a separator
    bool highlighted = false;
  };

  // Boxes only nest. A plate that crosses another is drawn as several boxes of one `plate`.
  struct Box {
    std::string label;
    std::size_t plate = 0;
    std::optional<std::size_t> parent;
  };

  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<Box> boxes;
  std::vector<std::vector<std::size_t>> rows;  // nodes to keep level with each other
  std::vector<std::string> caption;
  View view = View::model;
  Layout layout = Layout::ranked;
  double site_spacing = 1;  // in widths of a node, if pinned
};

// Builds no table. Throws NoAnswer, before the work is done, past kMaxPictureNodes or
// kMaxPictureEdges.
Picture draw(const Model& model, View view, const Evidence& evidence, const Context& context);

// Highlights the open path if there is one, shades what is given in place of what is observed, and
// puts the answer in the caption. Not for the junction tree.
void show_separation(Picture& picture, const Model& model, const SeparationQuestion& question,
                     const Evidence& evidence, const Context& context);

// Shows these in place of the model's own, which `draw` shows. An array's node has the marks of all
// its elements. Not for the junction tree.
void show_marks(Picture& picture, const CausalMarks& marks);

// Gives a node a bar for each state; of many states, the least probable share one.
void show_posterior(Picture::Node& node, const Domain& domain, std::span<const double> posterior);

// Graphviz source.
std::string to_dot(const Picture& picture);
// What Graphviz's `dot`, found on the PATH, makes of `source` in a format such as "svg". Throws
// InputError if it is missing or fails, and NoAnswer at the time limit or an interrupt.
std::string run_graphviz(const std::string& source, const std::string& format,
                         const Context& context);

}  // namespace sepset
