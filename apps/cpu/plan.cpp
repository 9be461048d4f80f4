// The plan interpreter for plans that need no GPU.
#include "../plan/interpreter.hpp"

const char* const plan::FOLDER = "cpu/";

void plan::prepare_gpus(const Steps&) {}
void plan::wait_for_own_streams() {}

void plan::run_on_gpu(const Step& step) {
    throw BadArgument("the step \"" + step.action + "\" is unknown, cannot be nested, or needs a GPU");
}

int main(int argc, char** argv) { return plan::interpret(argc, argv); }
