// Work for the C++ compiler, whose stacks then run hundreds of frames deep.
#include <regex>
#include <tuple>
#include <variant>

template <int Depth>
struct Nest : Nest<Depth - 1> {
  std::map<int, std::tuple<std::variant<Nest<Depth - 1> *, long>, char[Depth]>> members;
  static auto make() { return std::make_pair(Nest<Depth - 1>::make().second, std::vector<Nest *>(Depth)); }
};

template <>
struct Nest<0> {
  static auto make() { return std::pair(0, std::regex("a+").mark_count()); }
};

auto made = Nest<80>::make();
