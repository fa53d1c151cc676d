#include "runtime/learning/likelihood/plan.hpp"

#include "runtime/support/no_answer.hpp"

namespace sepset::learning {
namespace {

void for_each_array(auto& arrays, auto visit) {
  visit(arrays.offsets, 1);
  visit(arrays.lines, 2);
  visit(arrays.numbers, 3);
}

}  // namespace

void require_offsets(std::size_t entries) {
  if (entries < std::numeric_limits<Offset>::max()) return;
  throw NoAnswer(NoAnswer::Reason::too_large,
                 "the tables of one case have more than 2 billion entries, which is the limit of "
                 "a fit; give independent parts as separate cases");
}

Index Plan::add_form(Form form, bool is_prior) {
  Use use{.is_prior = is_prior};
  if (form.is_shared()) {
    shared_entries += form.shared_tables() * form.entries();
    require_offsets(shared_entries);
    use.offset = -static_cast<Offset>(shared_entries);
    constexpr double kPerForm = 1000;
    const double own =
        kPerForm + form.setup() + static_cast<double>(form.shared_tables()) * form.work();
    work += own;
    shared_work += own;
  }
  forms.push_back(std::move(form));
  uses.push_back(std::move(use));
  return static_cast<Index>(forms.size() - 1);
}

void Plan::add_piece(Piece piece, double budget) {
  work += piece.work;
  for_each_array(piece.arrays, [&](const auto& array, int) {
    bytes_ += static_cast<double>(std::span(array).size_bytes());
  });
  if (bytes_ > budget) {
    auto& place = piece.spooled.emplace();
    place[0] = spool_.size();
    for_each_array(piece.arrays, [&](const auto& array, int k) {
      place[k] = array.size();
      spool_.append(std::as_bytes(std::span(array)));
    });
    piece.arrays = {};
  }
  pieces.push_back(std::move(piece));
}

const Piece::Arrays& Plan::arrays_of(const Piece& piece, Piece::Arrays& room) const {
  if (!piece.spooled) return piece.arrays;
  const auto& place = *piece.spooled;
  std::size_t position = place[0];
  for_each_array(room, [&](auto& array, int k) {
    array.resize(place[k]);
    spool_.read(position, std::as_writable_bytes(std::span(array)));
    position += std::span(array).size_bytes();
  });
  return room;
}

}  // namespace sepset::learning
