// Reads a plan: a JSON list of steps. The keys and their defaults are those of harness/profiler/plan_step.py.
#pragma once

#include <array>
#include <fstream>
#include <iterator>

#include "../common/arguments.hpp"

namespace plan {

using workload::BadArgument;
using workload::format;

struct Step;
using Steps = std::vector<Step>;

// The streams that a plan selects by name. `join-streams` uses a stream's number plus 1, which is valid for these too.
constexpr long BLOCKING_STREAM = -2, NULL_STREAM = -1;

struct Step {
    std::string action, name = "region";
    long times = 1, count = 1, microseconds = 100, status = 0, gpu = 0, peer = 1, stream = 0, bytes = 65536;
    long rows = 4;
    std::array<unsigned, 3> blocks{1, 1, 1}, threads{1, 1, 1};
    Steps steps;
};

// Returns whether any step, at any depth, passes the test.
template <class Test>
bool any_step(const Steps& steps, Test test) {
    for (const Step& step : steps)
        if (test(step) || any_step(step.steps, test)) return true;
    return false;
}

class Reader {
  public:
    static Steps read(const char* path) {
        Reader reader(path);
        Steps steps = reader.steps(0);
        if (reader.peek()) reader.reject("the end of the file");
        return steps;
    }

  private:
    static constexpr int MAX_DEPTH = 32;

    explicit Reader(const char* path) : path_(path) {
        std::ifstream file(path);
        if (!file) throw BadArgument(format("cannot read the plan %s", path));
        text_.assign(std::istreambuf_iterator<char>(file), {});
    }

    [[noreturn]] void reject(const std::string& wanted) const {
        throw BadArgument(format("%s: expected %s at byte %zu", path_, wanted.c_str(), at_));
    }

    char peek() {
        while (std::isspace(static_cast<unsigned char>(text_[at_]))) ++at_;
        return text_[at_];
    }

    bool accept(char letter) { return peek() == letter && ++at_; }

    void expect(char letter) {
        if (!accept(letter)) reject({'\'', letter, '\''});
    }

    template <class Read>
    void sequence(char open, char close, Read read_one) {
        expect(open);
        if (accept(close)) return;
        do read_one();
        while (accept(','));
        expect(close);
    }

    long number() {
        if (!std::isdigit(static_cast<unsigned char>(peek()))) reject("a whole number");
        char* end;
        long value = std::strtol(&text_[at_], &end, 10);
        at_ = end - text_.data();
        return value;
    }

    std::string text() {
        std::string result;
        for (expect('"'); text_[at_] != '"';) {
            if (!text_[at_]) reject("a closing quote");
            result += text_[at_++] == '\\' ? escaped() : text_[at_ - 1];
        }
        ++at_;
        return result;
    }

    // The harness writes non-ASCII characters as UTF-8, so a \u escape is accepted only for ASCII.
    char escaped() {
        const std::string letters = "\"\\/bfnrt", meanings = "\"\\/\b\f\n\r\t";
        if (size_t found = letters.find(text_[at_]); found != letters.npos) return ++at_, meanings[found];
        unsigned code = 0;
        int length = 0;
        std::sscanf(&text_[at_], "u%4x%n", &code, &length);
        if (length != 5 || code > 127) reject("an escape of an ASCII character; write others as UTF-8");
        at_ += length;
        return static_cast<char>(code);
    }

    long stream() {
        if (peek() != '"') return number();
        std::string word = text();
        if (word != "null" && word != "blocking") reject("a stream's number, \"null\" or \"blocking\"");
        return word == "null" ? NULL_STREAM : BLOCKING_STREAM;
    }

    std::array<unsigned, 3> size() {
        std::vector<unsigned> axes;
        sequence('[', ']', [&] { axes.push_back(number()); });
        if (axes.size() != 3) reject("three numbers");
        return {axes[0], axes[1], axes[2]};
    }

    Steps steps(int depth) {
        if (depth > MAX_DEPTH) reject(format("at most %d levels of steps", MAX_DEPTH));
        Steps all;
        sequence('[', ']', [&] {
            Step& step = all.emplace_back();
            sequence('{', '}', [&] { member(step, depth); });
        });
        return all;
    }

    void member(Step& step, int depth) {
        std::string key = text();
        expect(':');
        if (key == "do") step.action = text();
        else if (key == "name") step.name = text();
        else if (key == "times") step.times = number();
        else if (key == "count") step.count = number();
        else if (key == "microseconds") step.microseconds = number();
        else if (key == "status") step.status = number();
        else if (key == "gpu") step.gpu = number();
        else if (key == "peer") step.peer = number();
        else if (key == "stream") step.stream = stream();
        else if (key == "bytes") step.bytes = number();
        else if (key == "rows") step.rows = number();
        else if (key == "blocks") step.blocks = size();
        else if (key == "threads") step.threads = size();
        else if (key == "steps") step.steps = steps(depth + 1);
        else reject("a known key in place of \"" + key + "\"");
    }

    const char* path_;
    std::string text_;
    size_t at_ = 0;
};

}  // namespace plan
