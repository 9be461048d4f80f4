// Starts two threads. With an argument, one of them is still running when the program ends.
#include <unistd.h>

#include <thread>

int main(int argc, char**) {
    if (argc > 1) std::thread([] { for (;;) usleep(10'000); }).detach();
    std::thread([] { usleep(300'000); }).join();
}
