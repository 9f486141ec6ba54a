// A chain of calls with mangled names. The labels are those that rustc and GCC would give.
#include <map>
#include <string>
#include <vector>

#define KEPT __attribute__((noipa))
#define LINK(name, label, callee) \
    KEPT void name(long rounds) __asm__(label); \
    void name(long rounds) { callee(rounds); returns = returns + 1; }

static volatile long returns;

namespace geometry {
template <typename Cell> struct Grid {
    KEPT static void fill(long rounds, const Cell * = nullptr) {
        for (volatile long round = 0; round < rounds; round = round + 1) {}
    }
};
}
using Cell = std::map<std::string, std::vector<std::string>>;

LINK(rust_v0, "_RNvNtCs1234_5shape4mesh6refine", geometry::Grid<Cell>::fill)
LINK(rust_legacy, "_ZN5shape6Circle4area17h0123456789abcdefE", rust_v0)
LINK(cold, "check.cold", rust_legacy)
LINK(isra, "scan.isra.0", cold)
LINK(part, "parse.part.0", isra)
LINK(whole, "parse", part)
extern "C" {
LINK(entry, "entry", whole)
}
