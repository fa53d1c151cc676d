#include <fmt/core.h>

#include "compiler/checking/builtins.hpp"
#include "compiler/checking/conversions.hpp"

namespace sepset::semantics {
namespace {

struct Habit {
  std::string_view names;  // each between spaces
  std::string_view hint;
};

constexpr Habit kHabits[] = {
    {" ln ", "log(x) is the natural logarithm"},
    {" log2 log10 ", "divide one logarithm by another: log(x) / log(10)"},
    {" pow ", "a power is written a ^ b"},
    {" e ", "e ^ x is written exp(x)"},
    {" mod ", "a remainder is written a % b"},
    {" tan ", "write sin(x) / cos(x)"},
    {" atan arctan ", "write atan2(x, 1)"},
    {" Phi pnorm ", "did you mean 'normal_cdf'?"},
    {" range ", "a range is written 0..<n"},
    {" length size count ", "len(x) counts elements, and sum(...) the conditions that hold"},
    {" Bool Boolean boolean ", "did you mean 'bool'?"},
    {" Real float double ", "did you mean 'real'?"},
    {" Int integer ", "did you mean 'int'?"},
    {" True TRUE ", "did you mean 'true'?"},
    {" False FALSE ", "did you mean 'false'?"},
    {" Gaussian ", "did you mean 'Normal'?"},
    {" Categorical Discrete categorical dcat ",
     "a list of probabilities is a distribution as it stands"},
    {" dbern ", "did you mean 'Bernoulli'?"},
    {" dpois ", "did you mean 'Poisson'?"},
    {" dbin dbinom ", "write Binomial(n, p), with the count first"},
    {" dnorm ", "write Normal(mean, sd), with a standard deviation and not a precision"},
    {" bernoulli_logit ", "write Bernoulli(sigmoid(x))"},
    {" inv_logit ilogit expit logistic ", "did you mean 'sigmoid'?"},
    {" dbeta ", "did you mean 'Beta'?"},
    {" dgamma ", "did you mean 'Gamma'?"},
    {" MvNormal MVN MultivariateNormal dmnorm ", "write MultiNormal(mean, covariance)"},
    {" HalfNormal HalfCauchy ", "a Normal or a Cauchy on the domain 'positive' is cut off at 0"},
    {" ifelse where ", "a choice is written 'if c then a else b'"},
    {" read_csv loadtxt imread ",
     "read a file with 'data NAME = records(path)', array(path) or image(path)"},
    {" NA NaN nan None ",
     "only a data file has missing values; observe the known elements one by one"},
    {" do ", "do(...) stands by itself after a query's bar, as in '| do(x = 1), y = 0'"},
};

}  // namespace

std::string habit_hint(std::string_view name) {
  for (const Builtin& builtin : builtins()) {
    if (builtin.name == name) return fmt::format("it is a function; call it: {}(...)", name);
  }
  const std::string word = fmt::format(" {} ", name);
  for (const Habit& habit : kHabits) {
    if (habit.names.find(word) != std::string_view::npos) return std::string(habit.hint);
  }
  return {};
}

}  // namespace sepset::semantics
