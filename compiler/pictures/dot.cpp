#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/unicode.hpp"
#include "compiler/model/diagram.hpp"
#include "compiler/pictures/canvas.hpp"

namespace sepset {
namespace {

using namespace pictures;

constexpr std::string_view kInk = "#27303f";
constexpr std::string_view kFaint = "#5d6879";
constexpr std::string_view kShade = "#c5cedb";
constexpr std::string_view kPath = "#d9480f";
constexpr std::string_view kBlue = "#3b73c4";

struct Tint {
  std::string_view line;
  std::string_view fill;
};
constexpr std::array<Tint, 5> kPlateTints{{{"#4a78b8", "#f1f6fd"},
                                           {"#3f8f68", "#f0f9f3"},
                                           {"#a87a22", "#fdf8ec"},
                                           {"#8660b3", "#f7f3fc"},
                                           {"#2f8c99", "#eef9fa"}}};

// Past this many edges, curves that avoid the nodes take Graphviz far longer than they are worth.
constexpr std::size_t kMaxCurvedEdges = 400;

// Labels are cut short, since Graphviz widens a node to fit its text. In characters:
constexpr std::size_t kMaxName = 80;
constexpr std::size_t kMaxSmallText = 24;
constexpr std::size_t kMaxCaptionLine = 200;
constexpr std::size_t kMaxNameBlock = 2000;  // a clique's names, on many lines

// Text for an HTML-like label, in which Graphviz reads entities, tags and backslash escapes.
std::string escape(std::string_view text, std::size_t characters = kMaxName) {
  constexpr std::string_view kSpecial = "&<>\"\\\n";
  constexpr std::array kEscapes{"&amp;", "&lt;", "&gt;", "&quot;", "\\\\", "<br/>"};
  std::string out;
  for (const char c : unicode::fit_for_xml(shorten(text, characters))) {
    if (const std::size_t at = kSpecial.find(c); at != std::string_view::npos) {
      out += kEscapes[at];
    } else {  // XML has no control characters, but Unicode has a picture of each.
      out += static_cast<unsigned char>(c) < ' ' ? fmt::format("&#{};", 0x2400 + c)
                                                 : std::string(1, c);
    }
  }
  return out;
}

std::string label(const std::string& markup) {
  return markup.empty() ? "label=\"\"" : fmt::format("label=<{}>", markup);
}

std::string small(std::string_view text, std::string_view colour = kFaint) {
  return fmt::format(R"(<font point-size="10" color="{}">{} </font>)", colour,
                     escape(text, kMaxSmallText));
}

std::string bar_row(const Picture::Bar& bar) {
  constexpr long kWidth = 56;
  const auto cell = [](long width, std::string_view colour) {
    if (width == 0) return std::string();
    return fmt::format(R"(<td width="{}" height="8" fixedsize="true" bgcolor="{}"></td>)", width,
                       colour);
  };
  // Only what is impossible has an empty bar, and only what is certain a full one.
  const long filled =
      std::clamp(std::lround(bar.probability * kWidth), bar.probability > 0 ? 1L : 0L,
                 kWidth - (bar.probability < 1 ? 1 : 0));
  return fmt::format(R"(<tr><td align="right">{}</td><td><table border="0" cellspacing="0" )"
                     R"(cellpadding="0"><tr>{}{}</tr></table></td><td align="right">{}</td></tr>)",
                     small(bar.state, kInk), cell(filled, kBlue), cell(kWidth - filled, "#e6ebf2"),
                     small(probability_text(bar.probability, 3)));
}

// In the order of kMarkKinds. Each mark is also written out, so that no colour has to be learnt.
constexpr std::array<std::string_view, kMarkKinds.size()> kMarkStyles{
    R"(, fillcolor="#cdebd6")", R"(, fillcolor="#cfe0f7")", R"(, style="filled,dashed")",
    ", shape=box", ", shape=octagon"};

std::string variable_attributes(const Picture::Node& node) {
  std::string name = escape(node.label);
  std::string styles;
  for (std::size_t k = 0; k < kMarkKinds.size(); ++k) {
    if ((node.marks >> k & 1U) == 0) continue;
    name += "<br/>" + small(kMarkKinds[k].name);
    styles += kMarkStyles[k];
  }
  std::string text;
  if (node.bars.empty()) {
    text = label(name + (node.value.empty() ? "" : "<br/>" + small("= " + node.value, kInk)));
  } else {
    std::string rows = fmt::format(R"(<tr><td colspan="3">{}</td></tr>)", name);
    for (const Picture::Bar& bar : node.bars) rows += bar_row(bar);
    text = label(R"(<table border="0" cellspacing="0" cellpadding="1">)" + rows + "</table>") +
           R"(, shape=box, style="rounded,filled")";
  }
  text += styles;
  if (node.observed == Picture::Node::Observed::wholly) {
    text += fmt::format(R"(, fillcolor="{}")", kShade);
  } else if (node.observed == Picture::Node::Observed::partly) {
    text += fmt::format(R"(, fillcolor="{};0.5:white")", kShade);
  }
  return node.deterministic ? text + ", peripheries=2" : text;
}

std::string node_attributes(const Picture::Node& node) {
  switch (node.kind) {
    case NodeKind::variable:
      return variable_attributes(node);
    case NodeKind::hidden:
      return R"(label="", style=dashed, width=0.3, height=0.3)";
    case NodeKind::clique:
      return fmt::format(R"({}, shape=box, style="rounded,filled", color="{}", fillcolor="{}", )"
                         R"(margin="0.14,0.08")",
                         label(escape(node.label, kMaxNameBlock)), kPlateTints[0].line,
                         kPlateTints[0].fill);
    case NodeKind::conditional:
    case NodeKind::term:
      break;
  }
  return fmt::format(
      R"({}, shape=box, width=0.13, height=0.13, fontsize=10, fontcolor=white, fillcolor="{}")",
      label(escape(node.label)), node.highlighted ? kPath : kInk);
}

std::string edge_attributes(const Picture::Edge& edge, bool ranked) {
  std::string text;
  switch (edge.kind) {
    case EdgeKind::directed:
      text = "dir=forward";
      break;
    case EdgeKind::undirected:
    case EdgeKind::separator:
      text = "dir=none";
      break;
    case EdgeKind::confounded:
      text = "dir=both, style=dashed";
      break;
    case EdgeKind::married:
      text = fmt::format(R"(dir=none, style=dashed, color="{}")", kBlue);
      break;
  }
  if (ranked && (edge.kind == EdgeKind::married || edge.kind == EdgeKind::confounded)) {
    text += ", constraint=false";
  }
  if (!edge.label.empty()) {
    text += ", " +
            label(fmt::format(R"(<table border="0" cellpadding="2"><tr><td>{}</td></tr></table>)",
                              escape(edge.label, kMaxNameBlock)));
  }
  return edge.highlighted ? text + fmt::format(R"(, color="{}", penwidth=2.4)", kPath) : text;
}

class DotWriter {
 public:
  explicit DotWriter(const Picture& picture)
      : picture_(picture),
        nodes_in_(picture.boxes.size() + 1),
        boxes_in_(nodes_in_.size()),
        outflow_(nodes_in_.size(), 0) {
    for (std::size_t n = 0; n < picture.nodes.size(); ++n) {
      nodes_in_[picture.nodes[n].box.value_or(outside())].push_back(n);
    }
    for (std::size_t b = 0; b < picture.boxes.size(); ++b) {
      boxes_in_[picture.boxes[b].parent.value_or(outside())].push_back(b);
    }
    for (const Picture::Edge& edge : picture.edges) {
      for (auto b = picture.nodes[edge.from].box; b; b = picture.boxes[*b].parent) ++outflow_[*b];
      for (auto b = picture.nodes[edge.to].box; b; b = picture.boxes[*b].parent) --outflow_[*b];
    }
    // Room for the widest variable, by a rough count of its letters.
    double width = 0.6;
    for (const Picture::Node& node : picture.nodes) {
      if (node.kind != NodeKind::variable) continue;
      const auto letters = static_cast<double>(std::max(node.label.size(), node.value.size() + 1));
      width =
          std::max({width, 0.3 + 0.09 * std::min(letters, double{kMaxName}),
                    node.bars.empty() ? 0 : 1.5 + 0.05 * static_cast<double>(node.bars.size())});
    }
    site_inches_ = width * picture.site_spacing;
  }

  std::string write() && {
    out_ = "digraph model {\n";
    write_defaults();
    write_contents(outside(), "  ");
    for (const std::vector<std::size_t>& row : picture_.rows) {
      out_ += "  { rank=same;";
      for (const std::size_t n : row) out_ += fmt::format(" n{};", n);
      out_ += " }\n";
    }
    for (const Picture::Edge& edge : picture_.edges) {
      out_ += fmt::format("  n{} -> n{} [{}];\n", edge.from, edge.to,
                          edge_attributes(edge, picture_.layout == Picture::Layout::ranked));
    }
    if (!picture_.caption.empty()) {
      std::string lines = "<br/>";
      for (const std::string& line : picture_.caption)
        lines += escape(line, kMaxCaptionLine) + R"(<br align="left"/>)";
      out_ += fmt::format("  graph [{}];\n", label(lines));
    }
    return std::move(out_) + "}\n";
  }

 private:
  [[nodiscard]] std::size_t outside() const { return picture_.boxes.size(); }

  void write_defaults() {
    const bool curved = picture_.edges.size() <= kMaxCurvedEdges;
    std::string layout = "layout=neato";
    if (picture_.layout == Picture::Layout::springs) layout += ", overlap=false, sep=\"+12\"";
    if (picture_.layout == Picture::Layout::ranked) {
      layout = curved ? "nodesep=0.4, ranksep=0.42" : "nslimit=2, mclimit=0.2";
    }
    // `size` only ever shrinks a picture, which keeps a PNG within a few hundred megabytes.
    out_ += fmt::format(
        "  graph [{0}, splines={1}, outputorder=edgesfirst, pad=0.15, size=\"80,80\", "
        "bgcolor=white, "
        "fontname=Helvetica, fontsize=11, fontcolor=\"{3}\"];\n"
        "  node [shape=ellipse, style=filled, fillcolor=white, color=\"{2}\", penwidth=1.2, "
        "width=0.5, height=0.5, margin=\"0.06,0.04\", fontname=Helvetica, fontsize=13, "
        "fontcolor=\"{2}\"];\n"
        "  edge [color=\"{3}\", penwidth=1.2, arrowsize=0.7, fontname=Helvetica, fontsize=10, "
        "fontcolor=\"{3}\"];\n",
        layout, curved ? "true" : "line", kInk, kFaint);
  }

  void write_contents(std::size_t box, const std::string& indent) {
    for (const std::size_t n : nodes_in_[box]) {
      const Picture::Node& node = picture_.nodes[n];
      out_ += fmt::format("{}n{} [{}", indent, n, node_attributes(node));
      if (node.highlighted) out_ += fmt::format(R"(, color="{}", penwidth=2.4)", kPath);
      if (picture_.layout == Picture::Layout::pinned) {
        out_ += fmt::format(R"(, pos="{:.2f},{:.2f}!")", node.x * site_inches_,
                            node.y * site_inches_ * 0.8);
      }
      out_ += "];\n";
    }
    for (const std::size_t b : boxes_in_[box]) {
      const Tint tint = kPlateTints[picture_.boxes[b].plate % kPlateTints.size()];
      out_ += fmt::format(
          "{0}subgraph cluster_{1} {{\n{0}  graph [{2}, labelloc={5}, labeljust=r, margin=12, "
          "style=\"rounded,filled\", color=\"{3}\", fontcolor=\"{3}\", fillcolor=\"{4}\"];\n",
          indent, b, label(escape(picture_.boxes[b].label)), tint.line, tint.fill,
          outflow_[b] > 0 ? 't' : 'b');
      write_contents(b, indent + "  ");
      out_ += indent + "}\n";
    }
  }

  const Picture& picture_;
  std::vector<std::vector<std::size_t>> nodes_in_;  // for each box, and last for none
  std::vector<std::vector<std::size_t>> boxes_in_;
  // Edges out of a box less those into it. Its label goes on the side that fewer cross.
  std::vector<int> outflow_;
  double site_inches_ = 1;
  std::string out_;
};

}  // namespace

std::string to_dot(const Picture& picture) { return DotWriter(picture).write(); }

}  // namespace sepset
