// Much optimised library code, with deep inlining, for comparisons with llvm-symbolizer.
#include <algorithm>
#include <deque>
#include <map>
#include <regex>
#include <string>
#include <unordered_map>
#include <vector>

namespace {
template <class Map> std::size_t census(const std::deque<std::string> &words) {
    Map counts;
    for (const auto &word : words)
        counts[word]++;
    std::vector<std::pair<std::string, int>> ranked(counts.begin(), counts.end());
    std::stable_sort(ranked.begin(), ranked.end(), [](auto &a, auto &b) { return a.second > b.second; });
    return ranked.size();
}
} // namespace

int main(int count, char **arguments) {
    std::deque<std::string> words(arguments, arguments + count);
    words.push_back(std::regex_replace(words.front(), std::regex(words.back()), "-"));
    return census<std::map<std::string, int>>(words) != census<std::unordered_map<std::string, int>>(words);
}
