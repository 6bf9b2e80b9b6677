// Virtual calls, containers, and exceptions that are cleaned up after, caught and thrown again.
#include <cstdarg>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

#include "mark.h"

namespace {

volatile int sink;

struct Guard {
  NOINLINE ~Guard() { sink = sink + 1; }
};

struct Shape {
  virtual ~Shape() = default;
  virtual int area(int scale, double bias) const = 0;
  virtual std::string name() const = 0;
};

struct Square : Shape {
  int area(int scale, double bias) const override {
    Guard guard;
    if (scale < 0) throw std::range_error(name());
    return scale * scale + static_cast<int>(bias);
  }
  std::string name() const override { return "a square whose name is too long to be stored inline"; }
};

NOINLINE int measure(const Shape &shape, int scale) {
  Guard guard;
  try {
    return shape.area(scale, 0.5) + shape.area(shape.name().size(), 1.5);
  } catch (const std::range_error &) {
    sink = shape.area(1, 2);
    throw;
  }
}

// `va_arg` fetches each pointer through memory, though it is an argument.
NOINLINE int sum(int count, ...) {
  va_list pointers;
  va_start(pointers, count);
  int total = 0;
  while (count--) total += *va_arg(pointers, volatile int *);
  va_end(pointers);
  return total;
}

NOINLINE int everything() {
  for (int round = 0; round < 4; round++) sink = sum(4 + sink % 1, &sink, &sink, &sink, &sink);
  std::map<int, std::unique_ptr<Shape>> shapes;
  shapes[2] = std::make_unique<Square>();
  shapes[-1] = std::make_unique<Square>();
  std::function<int(int)> visit = [&](int scale) { return measure(*shapes.at(scale), scale); };
  try {
    int first = visit(2);
    return first + visit(-1);
  } catch (const std::exception &error) {
    return error.what()[0];
  }
}

}  // namespace

int main() {
  // The first throw may sort the whole unwind table, which takes millions of steps.
  sink = everything();
  mark();
  sink = everything();
  mark();
}
