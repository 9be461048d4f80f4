// Command-line options and environment variables, range-checked.
#pragma once

#include <getopt.h>

#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <vector>

#include "errors.hpp"

namespace workload {

constexpr size_t KiB = 1024, MiB = 1024 * KiB, GiB = 1024 * MiB;

// The value of one option or environment variable. `text` is null if the user did not give it.
struct Value {
    std::string name;
    const char* text;

    explicit operator bool() const { return text != nullptr; }

    [[noreturn]] void reject(const std::string& wanted) const {
        throw BadArgument(name + " must be " + wanted + ", not '" + text + "'");
    }

    int number(int fallback, int least, int most) const {
        if (!text) return fallback;
        char* end;
        long long value = std::strtoll(text, &end, 10);
        if (end == text || *end || value < least || value > most)
            reject(format("a whole number from %d to %d", least, most));
        return static_cast<int>(value);
    }

    int multiple_of(int step, int fallback, int most) const {
        int value = number(fallback, step, most);
        if (value % step) reject(format("a multiple of %d", step));
        return value;
    }

    bool flag(bool fallback) const { return number(fallback, 0, 1); }

    // Parses a size such as 64K, 512M or 2GB, in powers of 1024. A number with no suffix is multiplied by `unit`.
    size_t bytes(size_t fallback, size_t unit = 1) const {
        if (!text) return fallback;
        char* end;
        size_t count = std::strtoull(text, &end, 10);
        size_t power = std::string("KMG").find(static_cast<char>(std::toupper(*end)));
        if (power != std::string::npos) {
            unit = KiB << (10 * power);
            end += std::toupper(end[1]) == 'B' ? 2 : 1;
        }
        if (!std::isdigit(*text) || *end || count == 0 || count > 1024 * GiB / unit)
            reject("a size above 0 and up to 1024G, such as 64K, 512M or 2G");
        return count * unit;
    }
};

inline Value environment(const char* name) {
    const char* text = std::getenv(name);
    return {name, text && *text ? text : nullptr};
}

class Arguments {
  public:
    struct Option {
        char letter;
        const char* name;
    };

    // Every option takes a value. Prints `help` and exits for -h and --help.
    Arguments(int argc, char** argv, const std::string& help, const std::vector<Option>& options,
              const std::vector<const char*>& positionals = {}) {
        std::string letters = "-:h";
        std::vector<option> table{{"help", no_argument, nullptr, 'h'}};
        for (const Option& each : options) {
            letters += {each.letter, ':'};
            table.push_back({each.name, required_argument, nullptr, each.letter});
        }
        table.push_back({});

        std::vector<const char*> plain;
        for (int letter; (letter = next_option(argc, argv, letters, table)) != -1;) {
            if (letter == PLAIN) plain.push_back(optarg);
            if (letter == 'h') {
                std::fputs(help.c_str(), stdout);
                std::exit(0);
            }
            if (letter == ':') throw BadArgument(format("%s needs a value", argv[optind - 1]));
            if (letter == '?')
                throw BadArgument("unknown option " + (optopt ? format("-%c", optopt) : argv[optind - 1]));
            for (const Option& each : options)
                if (each.letter == letter) given_[format("--%s", each.name)] = optarg;
        }
        plain.insert(plain.end(), argv + optind, argv + argc);
        for (size_t index = 0; index < plain.size(); ++index) {
            if (index == positionals.size()) throw BadArgument(format("unexpected argument '%s'", plain[index]));
            given_[positionals[index]] = plain[index];
        }
    }

    // Looks up an option by `--name`, or a positional argument by its name.
    Value operator[](const char* name) const {
        auto found = given_.find(name);
        return {name, found == given_.end() ? nullptr : found->second};
    }

  private:
    static constexpr int PLAIN = 1;  // getopt returns this for a positional argument

    // A negative number is treated as a positional argument, not as an option.
    static int next_option(int argc, char** argv, const std::string& letters, const std::vector<option>& table) {
        if (optind < argc && argv[optind][0] == '-' && std::isdigit(argv[optind][1])) {
            optarg = argv[optind++];
            return PLAIN;
        }
        return getopt_long(argc, argv, letters.c_str(), table.data(), nullptr);
    }

    std::map<std::string, const char*> given_;
};

}  // namespace workload
