#pragma once

#include "compiler/api/case_table.hpp"
#include "compiler/api/layer.hpp"

namespace sepset {

struct Answers {
  std::shared_ptr<const Program> program;  // whose model they are about
  std::vector<Answer> answers;
};

// A program that never changes, so that threads can share it and it can go to another process. It
// keeps the plans of what it is asked. Each call has its own limits, and adds to `warnings`.
class SharedProgram {
 public:
  // As it was loaded, or loaded and fitted once.
  explicit SharedProgram(Program program);
  // With its imports, data, evidence and fits, so it needs no file. Trust the bytes as you would
  // a program. Throws InputError for those of a later release.
  static SharedProgram unpack(std::string_view bytes, const Context& context = {});
  [[nodiscard]] std::string pack() const;

  [[nodiscard]] const Program& program() const;

  [[nodiscard]] SharedProgram observe(Layer layer, const Context& context) const;
  [[nodiscard]] SharedProgram fit(const FitOptions& options, const Context& context,
                                  Warnings& warnings) const;
  // With its numeric assertions checked and its declared parameters fitted, as before any answer.
  [[nodiscard]] SharedProgram ready(const Context& context, Warnings& warnings) const;

  // The queries and the engine are as for select_queries. Throws NoAnswer if any has no answer.
  Answers ask(const std::vector<std::string>& queries, const std::string& engine,
              const Layer& layer, const Context& context, Warnings& warnings) const;
  // The same tabulator for the same arguments, unless there is a deadline.
  std::shared_ptr<const CaseTabulator> tabulator(const std::vector<std::string>& queries,
                                                 const std::string& engine,
                                                 const std::vector<std::string>& header,
                                                 const std::vector<std::string>& echo,
                                                 const Context& context, Warnings& warnings) const;

 private:
  struct State;

  using Step = std::variant<Layer, Fit>;
  [[nodiscard]] SharedProgram then(Step step, const Program& next) const;
  void check_assertions(const Context& context, Warnings& warnings) const;
  explicit SharedProgram(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// Some of the cases of a fit in another process, which reaches them by a ShardLink.
class FitShard {
 public:
  // `rows_before` are those of the shards before it.
  FitShard(std::vector<MemoryColumn> cases, std::size_t rows_before);

  // The context gives the threads. A shard that is made again gives the same replies, and threads
  // may call this at the same time.
  [[nodiscard]] std::string reply(std::string_view setup, std::string_view request,
                                  Context context = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace sepset
