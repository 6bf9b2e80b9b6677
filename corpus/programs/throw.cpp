// Exceptions through frames of many shapes: cleanups, rethrows, nested handlers and the library's own throws.
#include <cstdio>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <regex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#define OWN_FRAME __attribute__((noinline))

static volatile int sink;

template <int N>
struct Guard {
  std::string name = std::string(20 + N, 'g');
  OWN_FRAME ~Guard() { sink = sink + int(name.size()) + std::uncaught_exceptions(); }
};

template <int N>
struct Failure : std::runtime_error {
  explicit Failure(int code) : std::runtime_error("failure " + std::to_string(code + N)) {}
};

template <int N>
OWN_FRAME int fail(int code, double weight, const std::string &note) {
  Guard<N> guard;
  if (code % 3 == 0) throw Failure<N % 4>(code);
  if (code % 3 == 1) return std::vector<int>(N).at(code + N) + int(weight);
  return std::stoi(note);
}

// Each N has its own code, so each landing pad is an instruction that was not yet reached.
template <int N>
OWN_FRAME int relay(int code) {
  if constexpr (N % 5 == 0) {
    char *scratch = static_cast<char *>(__builtin_alloca(32 + code));
    Guard<N> guard;
    std::snprintf(scratch, 32, "x%d", code);
    return fail<N>(code, 1.5, scratch) + scratch[1];
  } else if constexpr (N % 5 == 1) {
    alignas(64) volatile char aligned[64] = {char(code)};
    auto owned = std::make_unique<std::map<int, std::string>>();
    (*owned)[code] = "mapped";
    return relay<N - 1>(code + aligned[1]) + int(owned->size());
  } else if constexpr (N % 5 == 2) {
    try {
      return relay<N - 1>(code) + 1;
    } catch (const std::logic_error &error) {
      std::throw_with_nested(Failure<N % 4>(error.what()[0]));
    } catch (...) {
      Guard<N> guard;
      throw;
    }
  } else if constexpr (N % 5 == 3) {
    std::vector<std::string> words(3, std::string(30, 'w'));
    std::function<int(int)> through = [&](int value) { return relay<N - 1>(value) + int(words.size()); };
    return through(code) * 2;
  } else {
    std::exception_ptr kept;
    try {
      return relay<N - 1>(code) - 1;
    } catch (...) {
      kept = std::current_exception();
    }
    std::rethrow_exception(kept);
  }
}

template <int N>
OWN_FRAME void attempt() {
  try {
    sink = relay<N>(N / 5 + sink % 1);
  } catch (const Failure<N % 4> &failure) {
    std::printf("%d: %s\n", N, failure.what());
  } catch (const std::exception &error) {
    std::ostringstream text;
    text << N << ' ' << error.what();
    std::puts(text.str().c_str());
  }
}

template <int... Group>
void attempt_all(std::integer_sequence<int, Group...>) {
  (attempt<5 * Group + (Group + 4) % 5>(), ...);
}

int main() {
  attempt_all(std::make_integer_sequence<int, 10>());
  try {
    std::regex unbalanced("a(b|[c-e]+");
  } catch (const std::regex_error &error) {
    std::puts(error.what());
  }
}
