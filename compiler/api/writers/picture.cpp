#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/api/writers/pieces.hpp"
#include "compiler/data/arrays.hpp"

namespace sepset {
namespace {

using Form = TargetResult::Form;
using Colour = std::array<std::uint8_t, 3>;

constexpr std::size_t kTilesShown = 16;
constexpr std::size_t kGap = 4;
constexpr std::uint8_t kGapGrey = 128;

// Dark blue through red to pale yellow, ever lighter, so that it reads in grey too.
constexpr std::array<Colour, 5> kRamp{
    {{10, 8, 50}, {90, 25, 125}, {195, 60, 90}, {248, 145, 30}, {252, 250, 175}}};

Colour ramp(double t) {
  const double position = std::clamp(t, 0.0, 1.0) * (kRamp.size() - 1);
  const std::size_t below = std::min(static_cast<std::size_t>(position), kRamp.size() - 2);
  Colour colour{};
  for (std::size_t c = 0; c < colour.size(); ++c) {
    const double level = std::lerp(kRamp[below][c], kRamp[below + 1][c], position - below);
    colour[c] = static_cast<std::uint8_t>(std::lround(level));
  }
  return colour;
}

Colour grey(double level) {
  const auto byte = static_cast<std::uint8_t>(std::lround(level));
  return {byte, byte, byte};
}

// Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
constexpr std::array<Colour, 8> kFirstColours{{{0, 114, 178},
                                               {230, 159, 0},
                                               {0, 158, 115},
                                               {240, 228, 66},
                                               {204, 121, 167},
                                               {86, 180, 233},
                                               {213, 94, 0},
                                               {0, 0, 0}}};

// Past this many no eye tells them apart, and they only have to differ.
constexpr std::size_t kMostChosen = 256;
constexpr int kLevelStep = 17;  // 16 levels a channel to choose from

// Squared, with the channels weighted roughly as the eye weighs them.
int distance(Colour a, Colour b) {
  constexpr std::array kWeights{3, 4, 2};
  int sum = 0;
  for (std::size_t c = 0; c < a.size(); ++c) sum += kWeights[c] * (a[c] - b[c]) * (a[c] - b[c]);
  return sum;
}

Colour colour_of(int red, int green, int blue) {
  return {static_cast<std::uint8_t>(red), static_cast<std::uint8_t>(green),
          static_cast<std::uint8_t>(blue)};
}

// Farthest-point sampling: each new colour is the one whose nearest predecessor is farthest.
void add_farthest(std::vector<Colour>& colours, std::size_t count, Colour background) {
  std::vector<std::pair<int, Colour>> candidates;
  for (int red = 0; red < 256; red += kLevelStep) {
    for (int green = 0; green < 256; green += kLevelStep) {
      for (int blue = 0; blue < 256; blue += kLevelStep) {
        const Colour colour = colour_of(red, green, blue);
        candidates.emplace_back(distance(colour, background), colour);
      }
    }
  }
  for (std::size_t next = 0; colours.size() < count;) {
    for (; next < colours.size(); ++next) {
      for (auto& [nearest, colour] : candidates) {
        nearest = std::min(nearest, distance(colour, colours[next]));
      }
    }
    colours.push_back(std::ranges::max_element(candidates)->second);
  }
}

// A different colour for each of up to 10,000,000 classes, and none of them `background`. A longer
// palette starts with the shorter ones.
std::vector<Colour> distinct_colours(std::size_t count, Colour background) {
  std::vector<Colour> colours(kFirstColours.begin(), kFirstColours.end());
  add_farthest(colours, std::min(count, kMostChosen), background);
  std::vector<Colour> taken = colours;
  taken.push_back(background);
  std::ranges::sort(taken);
  // An odd stride visits each of the 2^24 colours once, and this one changes every channel.
  constexpr int kStride = 0x9e3779;
  for (int code = 0; colours.size() < count; code = (code + kStride) & 0xffffff) {
    const Colour colour = colour_of(code >> 16, code >> 8, code);
    if (!std::ranges::binary_search(taken, colour)) colours.push_back(colour);
  }
  colours.resize(count);
  return colours;
}

class Painter {
 public:
  Painter(const TargetResult& result, bool like_states)
      : form_(result.form), domain_(*result.domain) {
    if (!like_states || !domain_.finite()) {
      for (std::size_t i = 0; i < result.range.count; ++i) {
        low_ = std::min(low_, result.number(i));
        high_ = std::max(high_, result.number(i));
      }
      return;
    }
    for (State s = 0; s < domain_.size(); ++s) {
      low_ = std::min(low_, domain_.number(s));
      high_ = std::max(high_, domain_.number(s));
    }
    const bool bytes = form_ != Form::distribution && domain_ == Domain::range(0, 256);
    grey_ = bytes || (form_ == Form::state && domain_.size() == 2);
    if (form_ != Form::state) return;
    if (domain_.kind() == Domain::Kind::named && !grey_) {
      by_state_ = distinct_colours(domain_.size(), grey(kGapGrey));
      return;
    }
    for (State s = 0; s < domain_.size(); ++s) by_state_.push_back(of_number(domain_.number(s)));
  }

  [[nodiscard]] int channels() const { return grey_ ? 1 : 3; }

  [[nodiscard]] Colour colour(const TargetResult& result, std::size_t element) const {
    if (form_ == Form::state) return by_state_[result.states[element]];
    if (form_ != Form::distribution) return of_number(result.number(element));
    // With two states, the second one's probability; with more, the likeliest one's.
    const std::span<const double> p = result.distribution(element);
    return ramp(p.size() == 2 ? p[1] : *std::ranges::max_element(p));
  }

 private:
  [[nodiscard]] Colour of_number(double x) const {
    const double t = high_ > low_ ? (x - low_) / (high_ - low_) : 0;
    return grey_ ? grey(255 * t) : ramp(t);
  }

  Form form_;
  const Domain& domain_;
  double low_ = kInfinity;
  double high_ = -kInfinity;
  bool grey_ = false;
  std::vector<Colour> by_state_;
};

// colour(tile, pixel)
template <class Paint>
std::string contact_sheet(std::size_t tiles, std::size_t rows, std::size_t cols, int channels,
                          Paint colour) {
  const auto across = static_cast<std::size_t>(std::ceil(std::sqrt(tiles)));
  const std::size_t width = across * (cols + kGap) - kGap;
  const std::size_t height = (tiles + across - 1) / across * (rows + kGap) - kGap;
  Buffer<std::uint8_t> pixels(height * width * channels, kGapGrey);
  for (std::size_t t = 0; t < tiles; ++t) {
    for (std::size_t row = 0; row < rows; ++row) {
      const std::size_t top = t / across * (rows + kGap) + row;
      std::uint8_t* out = &pixels[(top * width + t % across * (cols + kGap)) * channels];
      for (std::size_t col = 0; col < cols; ++col)
        out = std::copy_n(colour(t, row * cols + col).begin(), channels, out);
    }
  }
  return encode_png(height, width, channels, pixels);
}

}  // namespace

bool has_picture(std::span<const Axis> axes, const Domain& domain, bool distributions) {
  if (std::ranges::count(axes, 0U, &Axis::size) > 0) return false;
  if (domain.grid() != nullptr) return distributions && !domain.grid()->volume();
  return axes.size() == 2 || axes.size() == 3;
}

std::string picture_png(std::span<const TargetResult> draws, bool like_states) {
  const TargetResult& first = draws[0];
  if (const Grid* grid = first.domain->grid();
      grid != nullptr && first.form == Form::distribution) {
    std::vector<double> peaks(std::min<std::size_t>(first.range.count, kTilesShown));
    for (std::size_t t = 0; t < peaks.size(); ++t)
      peaks[t] = std::ranges::max(first.distribution(t));
    return contact_sheet(
        peaks.size(), grid->rows, grid->cols, 3,
        [&](std::size_t t, std::size_t p) { return ramp(first.distribution(t)[p] / peaks[t]); });
  }
  const Painter painter(first, like_states);
  const bool volume = first.axes.size() == 3;
  const std::size_t rows = first.axes[volume ? 1 : 0].size;
  const std::size_t cols = first.axes.back().size;
  const std::size_t all = volume ? first.axes[0].size : draws.size();
  const std::size_t tiles = std::min(all, kTilesShown);
  return contact_sheet(tiles, rows, cols, painter.channels(), [&](std::size_t t, std::size_t p) {
    const std::size_t slice = volume ? (2 * t + 1) * all / (2 * tiles) : 0;
    return painter.colour(draws[volume ? 0 : t], slice * rows * cols + p);
  });
}

}  // namespace sepset
