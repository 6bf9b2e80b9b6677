// Crashes in a fiber of Boost.Context.
#include <boost/context/fiber.hpp>
extern "C" {
#include "fiber.h"
}

int main() {
  using boost::context::fiber;
  auto begin = [](fiber &&caller) {
    outer();
    return std::move(caller);
  };
  fiber{std::allocator_arg, boost::context::fixedsize_stack(STACK_BYTES), begin}.resume();
}
