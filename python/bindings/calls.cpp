#include "python/bindings/calls.hpp"

#include <csignal>
#include <thread>

#include "compiler/diagnostics/costly_term.hpp"

namespace sepset::python {
namespace {

constexpr Vocabulary kWords{.constants = "constants=",
                            .data = "data=",
                            .observe = "evidence=",
                            .intervene = "do=",
                            .observe_file = "evidence=",
                            .evidence_file = "an evidence file",
                            .query = "the query",
                            .engine = "engine=",
                            .cases = "ask_cases",
                            .sweep = "a loop over constants=",
                            .echo = "echo=",
                            .memory = "memory=",
                            .json = "to_dict()",
                            .update = "'sepset test --update'",
                            .unroll = "draw view='unrolled'",
                            .given_observed = "given='observed'",
                            .statement_limit = "limit=",
                            .fit = "fit(cases=...)",
                            .fit_cases = "cases=",
                            .given = "given=",
                            .ignore = "ignore=",
                            .weights = "weights=",
                            .iterations = "fit(iterations=...)"};

std::atomic<bool> interrupted = false;
struct sigaction pythons_own{};
std::uint64_t main_thread = 0;

// Python's handler only notes the signal, for when its own code runs again.
void on_interrupt(int signal) {
  interrupted = true;
  pythons_own.sa_handler(signal);
}

// Only the main thread gets Ctrl-C.
class InterruptWatch {
 public:
  InterruptWatch() {
    struct sigaction action{};
    if (PyThread_get_thread_ident() != main_thread || sigaction(SIGINT, nullptr, &action) != 0 ||
        action.sa_handler == SIG_IGN || action.sa_handler == SIG_DFL ||
        (action.sa_flags & SA_SIGINFO) != 0)
      return;
    watches_ = true;
    if (action.sa_handler == on_interrupt) return;  // a call within a call
    pythons_own = action;
    action.sa_handler = on_interrupt;
    owns_ = sigaction(SIGINT, &action, nullptr) == 0;
  }
  ~InterruptWatch() {
    if (owns_) sigaction(SIGINT, &pythons_own, nullptr);
    if (owns_) interrupted = false;
  }
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;

  [[nodiscard]] const std::atomic<bool>* flag() const { return watches_ ? &interrupted : nullptr; }
  [[nodiscard]] bool take() const { return watches_ && interrupted.exchange(false); }

 private:
  bool watches_ = false;
  bool owns_ = false;
};

// At exit, a daemon thread may still be in a call. It must neither outlive the library's own
// objects, nor ask for the GIL again, which would end it by force.
std::atomic<bool> exiting = false;
std::atomic<int> calls_elsewhere = 0;

void stop_other_threads() {
  const py::gil_scoped_release released;
  exiting = true;
  constexpr int kPatience = 500;
  for (int k = 0; calls_elsewhere > 0 && k < kPatience; ++k)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

class WithoutGil {
 public:
  WithoutGil() : elsewhere_(PyThread_get_thread_ident() != main_thread) {
    calls_elsewhere += elsewhere_ ? 1 : 0;
    state_ = PyEval_SaveThread();
  }
  ~WithoutGil() {
    const bool stays = elsewhere_ && exiting;
    if (!stays) PyEval_RestoreThread(state_);
    calls_elsewhere -= elsewhere_ ? 1 : 0;
    if (!stays) return;
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  bool elsewhere_;
  PyThreadState* state_;
};

py::object errors_module() { return py::module_::import("sepset._errors"); }

py::str rendered(std::span<const Diagnostic> diagnostics) {
  std::string text;
  for (const Diagnostic& one : diagnostics) text += render(one);
  text.pop_back();
  return text_of(text);
}

template <class... More>
void raise_as(const char* name, std::span<const Diagnostic> diagnostics, More... more) {
  const py::object errors = errors_module();
  py::list places;
  for (const Diagnostic& one : diagnostics) {
    const Location& at = one.location;
    places.append(errors.attr("Diagnostic")(text_of(at.file), at.line, at.column,
                                            text_of(one.message), text_of(one.hint)));
  }
  const py::object type = errors.attr(name);
  PyErr_SetObject(type.ptr(), type(rendered(diagnostics), places, more...).ptr());
}

void raise_no_answer(const NoAnswer& error, const Diagnostic& diagnostic) {
  constexpr std::array kReasons{"impossible", "none_found", "too_large", "stopped", "unsupported"};
  raise_as("NoAnswer", {&diagnostic, 1}, kReasons.at(static_cast<std::size_t>(error.reason())));
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const AssertionError& error) {
    raise_as("AssertionFailed", error.errors());
  } catch (const InputError& error) {
    raise_as("InputError", error.errors());
  } catch (const PlacedNoAnswer& error) {
    raise_no_answer(error, error.diagnostic());
  } catch (const NoAnswer& error) {
    raise_no_answer(error, error_at(Span{}, error.what()));
  } catch (const std::filesystem::filesystem_error& error) {
    const InputError refusal("cannot use '" + error.path1().string() +
                             "': " + error.code().message());
    raise_as("InputError", refusal.errors());
  }
}

}  // namespace

py::str text_of(std::string_view bytes) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

void issue(const Warnings& warnings) {
  for (const Diagnostic& one : warnings) errors_module().attr("warn")(rendered({&one, 1}));
}

void run_released(const Limits& limits, FunctionRef<void(const Context&, Warnings&)> work) {
  Context context{limits.seed, limits.threads, limits.memory_bytes};
  if (limits.seconds) {
    context.deadline = Context::Clock::now() + std::chrono::duration_cast<Context::Clock::duration>(
                                                   std::chrono::duration<double>(*limits.seconds));
  }
  Warnings warnings;
  std::exception_ptr thrown;
  for (bool again = true; again;) {
    const InterruptWatch watch;
    context.interrupted = PyThread_get_thread_ident() == main_thread ? watch.flag() : &exiting;
    warnings.clear();
    thrown = nullptr;
    try {
      const WithoutGil released;
      if (context.interrupted == &exiting && exiting) context.throw_if_stopped();
      work(context, warnings);
    } catch (const py::error_already_set&) {
      throw;
    } catch (const std::exception&) {
      thrown = std::current_exception();
    }
    again = watch.take();
    if (again && PyErr_CheckSignals() != 0) throw py::error_already_set();
  }
  issue(warnings);
  if (thrown) std::rethrow_exception(thrown);
}

void bind_calls(py::module_& module) {
  vocabulary() = kWords;
  main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<std::uint64_t>();
  py::module_::import("atexit").attr("register")(py::cpp_function(stop_other_threads));
  py::register_local_exception_translator(translate);
  py::class_<Limits>(module, "Limits")
      .def(py::init<std::uint64_t, int, std::size_t, std::optional<double>>());
  module.attr("CASES") = kCasesInMemory;
  module.attr("VERSION") = SEPSET_VERSION;
}

}  // namespace sepset::python

PYBIND11_MODULE(_core, module) {
  using namespace sepset::python;
  bind_calls(module);
  bind_results(module);
  bind_model(module);
  bind_reports(module);
}
