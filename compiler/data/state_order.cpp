#include "compiler/data/state_order.hpp"

#include <algorithm>
#include <charconv>
#include <string_view>
#include <tuple>

#include "compiler/diagnostics/unicode.hpp"

namespace sepset::data {
namespace {

// Each rises from left to right.
constexpr std::string_view kScales[] = {
    " no maybe yes ",
    " false true ",
    " off on ",
    " absent present ",
    " negative neutral positive ",
    " healthy affected ",
    " none zero verylow low mid medium moderate normal average avg high veryhigh ",
    " no none absent normal mild moderate severe ",
    " never rarely sometimes often usually always ",
    " tiny small medium big large huge ",
    " bad poor fair good verygood excellent ",
    " stronglydisagree disagree neutral agree stronglyagree ",
};

std::size_t place_on(std::string_view scale, const std::string& name) {
  std::string word = unicode::fold_case(name);
  std::erase_if(word, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return scale.find(' ' + word + ' ');
}

// Words, each with the number that follows it. "<5" comes just before 5, and ">5" just after.
using Pieces = std::vector<std::tuple<std::string, double, int>>;

Pieces pieces_of(const std::string& name) {
  const std::string folded = unicode::fold_case(name);
  Pieces pieces;
  for (std::string_view rest = folded; !rest.empty();) {
    const std::size_t digit = std::min(rest.find_first_of("0123456789"), rest.size());
    std::string word(rest.substr(0, digit));
    const int side = word.ends_with('<') || word.ends_with("<=")   ? -1
                     : word.ends_with('>') || word.ends_with(">=") ? 1
                                                                   : 0;
    if (side != 0) word.erase(word.find_last_of("<>"));
    double number = 0;
    const char* end = std::from_chars(rest.data() + digit, rest.data() + rest.size(), number,
                                      std::chars_format::fixed)
                          .ptr;
    if (pieces.empty() && word == "-") {
      word.clear();
      number = -number;
    }
    pieces.emplace_back(std::move(word), number, side);
    rest.remove_prefix(end - rest.data());
  }
  return pieces;
}

}  // namespace

void sort_states(std::vector<std::string>& names) {
  std::ranges::sort(names);
  for (const std::string_view scale : kScales) {
    const auto place = [&](const std::string& name) { return place_on(scale, name); };
    if (std::ranges::count(names, std::string_view::npos, place) > 0) continue;
    std::ranges::stable_sort(names, {}, place);
    return;
  }
  std::ranges::stable_sort(names, {}, pieces_of);
}

}  // namespace sepset::data
