// Two faults in lambdas, and two exceptions from one function.
#include <cstdlib>
#include <functional>
#include <stdexcept>
#include <vector>

int *volatile document, *volatile printer;
static std::vector<std::function<void()>> actions;

void on_save() { actions.push_back([] { *document = 1; }); }
void on_print() { actions.push_back([] { *printer = 2; }); }
__attribute__((noinline)) void fail(int which) {
  if (which == 2) throw std::range_error("too far");
  throw std::logic_error("too odd");
}

int main(int, char **words) {
  on_save(), on_print();
  int which = atoi(words[1]);
  which < 2 ? actions[which]() : fail(which);
}
