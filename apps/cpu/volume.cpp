// Records batches of 10, 100, 1,000 and more empty regions, up to the batch size given as the argument.
#include "account.hpp"

using namespace cpu;

int main(int count, char** arguments) {
    Account account("volume");
    long most = count > 1 ? std::atol(arguments[1]) : 10'000;
    for (long regions = 10; regions <= most; regions *= 10) {
        std::string name = format("one_of_%ld", regions);
        for (long number = 0; number < regions; ++number) region(name.c_str(), [] {});
    }
    return account.close(most >= 10);
}
