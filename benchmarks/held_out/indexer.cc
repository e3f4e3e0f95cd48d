// A search indexer: posting lists that double, a cache that warms up, a buffer that is flushed.
#include <algorithm>
#include <cstdlib>
#include <dlfcn.h>
#include <list>
#include <memory>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

using Terms = std::vector<std::string>;
std::mt19937_64 chance;
std::string fault;
volatile size_t sink;

Terms tokenize(size_t count) {
  Terms terms;
  while (terms.size() < count) terms.emplace_back(200 + chance() % 1600, 'a' + chance() % 26);
  return terms;
}

struct Index {
  std::vector<uint64_t> postings;
  std::unordered_map<int, Terms> cache;
  std::vector<Terms> unflushed, in_flight;
  std::list<Terms> watchers;
  std::unique_ptr<char[]> routes;

  void search(int key) {
    if (!cache.count(key)) cache[key] = tokenize(32);
  }
  void write(size_t limit) {
    if (unflushed.size() >= limit) unflushed.clear();
    unflushed.push_back(tokenize(16));
  }
  void watch() {
    watchers.push_back(tokenize(8));  // planted: leak
    if (fault != "leak" && watchers.size() > 40) watchers.pop_front();
  }
  void rank() {
    std::vector<uint64_t> scores(3000);
    for (auto& score : scores) score = chance();
    std::partial_sort(scores.begin(), scores.begin() + 300, scores.end());
    if (fault == "cpu") std::sort(scores.begin(), scores.end());  // planted: cpu
    sink = scores[0];
  }
};

int main(int, char** argv) {
  chance.seed(atoi(argv[1]));
  double size = atof(argv[2]), load = atof(argv[3]);
  int ticks = atoi(argv[4]);
  fault = argv[5];
  auto control = (int (*)(const char*, void*, size_t*, void*, size_t))dlsym(RTLD_DEFAULT, "mallctl");
  Index index;
  if (fault == "leader") index.routes.reset(new char[6 << 20]);
  for (size_t n = 0; n < 1e6 * size; n++) index.postings.push_back(n);
  for (int n = chance() % 900; n > 0; n--) index.write(900);
  for (int tick = 0; tick < ticks; tick++) {
    for (int n = 0; n < 7000 * size * load / ticks; n++) index.search(chance() % int(1400 * size));
    for (int n = 0; n < 3100 * load / ticks; n++) index.write(900);
    for (int n = 0; n < 3000 / ticks; n++) index.watch();
    for (int n = 0; n < 2500 * load / ticks; n++) index.rank();
    index.in_flight.clear();
    for (int n = std::exponential_distribution<>(0.02)(chance); n > 0; n--)
      index.in_flight.push_back(tokenize(40));
    control("prof.dump", nullptr, nullptr, nullptr, 0);
  }
}
