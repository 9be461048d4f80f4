// Records batches of 10, 100, 1,000 and more empty regions, up to the batch size given as the argument.
#include "ledger_writer.hpp"

using namespace cpu;

int main(int count, char** arguments) {
    LedgerWriter ledger("volume");
    long most = count > 1 ? std::atol(arguments[1]) : 10'000;
    for (long regions = 10; regions <= most; regions *= 10) {
        std::string name = format("one_of_%ld", regions);
        for (long number = 0; number < regions; ++number) region(name.c_str(), [] {});
    }
    return ledger.close(most >= 10);
}
