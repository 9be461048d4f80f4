// A known call tree for the instrumenter to record. The program marks no regions itself.
#include "ledger_writer.hpp"

using namespace cpu;

#define FUNCTION extern "C" [[gnu::noinline]] void

FUNCTION known_leaf() {
    Body body;
    spin(200 * MICROSECOND);
}

FUNCTION known_branch() {
    Body body;
    for (int call = 0; call < 4; ++call) timed("known_leaf", known_leaf);
}

FUNCTION known_recursion(int levels) {
    Body body;
    timed("known_leaf", known_leaf);
    if (levels > 1) timed("known_recursion", [&] { known_recursion(levels - 1); });
}

FUNCTION known_root() {
    Body body;
    for (int call = 0; call < 5; ++call) timed("known_branch", known_branch);
    timed("known_recursion", [] { known_recursion(3); });
}

int main() {
    LedgerWriter ledger("functions");
    for (int call = 0; call < 3; ++call) timed("known_root", known_root);
    return ledger.close();
}
