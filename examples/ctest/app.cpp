// Stands for your own program: it runs for as many milliseconds as its argument says.
#include <chrono>
#include <string>
#include <thread>

int main(int argc, char** argv) {
  std::this_thread::sleep_for(std::chrono::milliseconds(argc > 1 ? std::stoi(argv[1]) : 300));
}
