// Records each event for the ledger. A thread writes only to its own tables, so recording needs no lock.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <ctime>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace workload {

// Reads the clock that the profiler uses, in nanoseconds.
inline int64_t boot_time() {
    timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

// Clock readings from before an event and after it.
struct Readings {
    int64_t start, end;
};

// A named number that differs from event to event, such as a size. The name must be a string literal.
struct Field {
    const char* name;
    int64_t value;

    template <class Number>
    Field(const char* name, Number number) : name(name), value(static_cast<int64_t>(number)) {}
    template <class Target>
    Field(const char* name, Target* pointer) : Field(name, reinterpret_cast<intptr_t>(pointer)) {}
};

// A named string that many events share, such as their GPU. The name must be a string literal.
struct Label {
    const char* name;
    std::string_view text;
};

struct Event {
    const char* kind;
    std::string_view name;
    Readings when;
    std::initializer_list<Label> labels;
    std::initializer_list<Field> fields;
    int64_t result = 0;
};

// The bytes that are left for storing events, shared by all threads. Once they run out, events are only counted.
inline std::atomic<int64_t> room_for_events{0};

// One thread's events that have the same kind, name, labels and field names.
class EventTable {
  public:
    struct Block {
        std::unique_ptr<int64_t[]> words;
        size_t used, size;
    };

    const char* const kind;
    const std::string name;
    std::vector<std::pair<const char*, std::string>> labels;
    std::vector<const char*> fields;
    std::vector<Block> blocks;
    size_t rows = 0;
    size_t count = 0, bytes = 0;  // these include the events for which there was no room

    explicit EventTable(const Event& first) : kind(first.kind), name(first.name) {
        for (const Label& label : first.labels) labels.emplace_back(label.name, label.text);
        for (const Field& field : first.fields) fields.push_back(field.name);
        bytes_field_ = std::find(fields.begin(), fields.end(), std::string_view("bytes")) - fields.begin();
    }

    std::string label(std::string_view wanted) const {
        for (const auto& [key, text] : labels)
            if (key == wanted) return text;
        return "";
    }

    bool fits(const Event& event) const {
        auto same_label = [](const auto& own, Label one) { return own.first == one.name && own.second == one.text; };
        auto same_field = [](const char* own, Field one) { return own == one.name; };
        return kind == event.kind && name == event.name &&
               std::equal(labels.begin(), labels.end(), event.labels.begin(), event.labels.end(), same_label) &&
               std::equal(fields.begin(), fields.end(), event.fields.begin(), event.fields.end(), same_field);
    }

    void add(int64_t thread, const Event& event) {
        ++count;
        if (bytes_field_ < fields.size()) bytes += event.fields.begin()[bytes_field_].value;
        int64_t* word = next_row(4 + fields.size());
        if (!word) return;
        for (int64_t value : {thread, event.when.start, event.when.end, event.result}) *word++ = value;
        for (const Field& field : event.fields) *word++ = field.value;
    }

  private:
    // Blocks never move, so recording an event never copies the earlier ones.
    int64_t* next_row(size_t width) {
        if (blocks.empty() || blocks.back().used == blocks.back().size) {
            size_t size = width * std::clamp<size_t>(rows, 8, 4096);
            int64_t cost = size * sizeof(int64_t);
            if (room_for_events <= 0 || room_for_events.fetch_sub(cost) < cost) return nullptr;
            blocks.push_back({std::unique_ptr<int64_t[]>(new int64_t[size]), 0, size});
        }
        ++rows;
        Block& block = blocks.back();
        block.used += width;
        return &block.words[block.used - width];
    }

    size_t bytes_field_;
};

// One thread's event tables. They are never freed, because the ledger is written after the thread has ended.
struct ThreadEvents {
    const int64_t thread = syscall(SYS_gettid);
    std::unordered_multimap<size_t, EventTable> tables;
    ThreadEvents* earlier = nullptr;

    EventTable& table_for(const Event& event) {
        std::hash<std::string_view> hash;
        size_t key = hash(event.name);
        for (const Label& label : event.labels) key = 31 * key + hash(label.text);
        for (auto [found, end] = tables.equal_range(key); found != end; ++found)
            if (found->second.fits(event)) return found->second;
        return tables.emplace(key, event)->second;
    }
};

inline std::atomic<ThreadEvents*> latest_events{nullptr};
inline thread_local ThreadEvents* own_events = nullptr;

inline void record(const Event& event) {
    if (!own_events) {
        own_events = new ThreadEvents;
        own_events->earlier = latest_events.exchange(own_events);
    }
    own_events->table_for(event).add(own_events->thread, event);
}

// The child of a fork starts with no events.
inline void forget_events() { latest_events = own_events = nullptr; }

// Returns all threads' tables. No other thread may be recording events at the same time.
inline std::vector<const EventTable*> event_tables() {
    std::vector<const EventTable*> all;
    for (const ThreadEvents* events = latest_events; events; events = events->earlier)
        for (const auto& entry : events->tables) all.push_back(&entry.second);
    return all;
}

}  // namespace workload
