// Decodes one TrackEvent message. Both passes of the scanner use this.
#pragma once

#include "trace.h"

namespace scanner {

enum class Type : uint32_t { None, Begin, End, Instant, Counter, ExtraCounter, Unknown };

struct Label {
  Text name, category;
};

// Counter values that are attached to another event. Integers and doubles each have their own list of tracks.
struct Extras {
  std::vector<uint64_t> uuids;
  std::vector<double> values;
};

struct TrackEvent {
  Type type;
  std::optional<uint64_t> track_uuid;
  uint64_t name_iid;
  std::optional<Bytes> name;
  Column<uint64_t> category_iids;
  std::vector<Bytes> categories;
  std::optional<double> integer, real;
  Extras extras[2];
  bool has_extras, has_details, has_flow, legacy, whole;

  // Decodes a message into this object, which is reused for every event so that its vectors keep their memory.
  [[gnu::always_inline]] void decode(Bytes message) {
    type = Type::None;
    name_iid = 0;
    track_uuid.reset(), name.reset(), integer.reset(), real.reset();
    category_iids.clear(), categories.clear();
    if (has_extras)
      for (Extras& list : extras) list.uuids.clear(), list.values.clear();
    has_extras = has_details = has_flow = legacy = false;

    Fields field(message);
    while (field.next()) {
      switch (field.id) {
        case 9: type = field.u32() <= 4 ? static_cast<Type>(field.u32()) : Type::Unknown; break;
        case 11: track_uuid = field.value; break;
        case 10: name_iid = field.value; break;
        case 23: name = field.bytes(); break;
        case 3: category_iids.push(uint64_t{field.value}); break;
        case 22: categories.push_back(field.bytes()); break;
        case 30: integer = static_cast<double>(field.i64()); break;
        case 44: real = field.real(); break;
        case 31: extra(0).uuids.push_back(uint64_t{field.value}); break;
        case 12: extra(0).values.push_back(static_cast<double>(field.i64())); break;
        case 45: extra(1).uuids.push_back(uint64_t{field.value}); break;
        case 46: extra(1).values.push_back(field.real()); break;
        case 4: has_details = true; break;
        case 36: case 42: case 47: case 48: has_details = has_flow = true; break;
        case 1: case 6: case 16: legacy = true; break;
      }
    }
    whole = !field.left();
  }

  // Returns the event's name and category, and increments `misses` for each interned id that is not defined.
  [[gnu::always_inline]] Label label(Trace& trace, uint32_t generation, int& misses) const {
    const Interned& interned = trace.interned_in(generation);
    Strings& strings = trace.strings;
    Label label{};
    if (name_iid) {
      label.name = interned.names.get(name_iid, generation);
      misses += !label.name;
    } else if (name) {
      label.name = strings.intern(*name);
    }
    if (category_iids.size() == 1 && categories.empty()) {
      label.category = interned.categories.get(category_iids[0], generation);
      if (!label.category) {
        ++misses;
        label.category = unknown_category(strings);
      }
    } else if (!category_iids.size() && categories.size() == 1) {
      label.category = strings.intern(categories[0]);
    } else if (category_iids.size() || !categories.empty()) {
      label.category = joined_categories(trace, generation, misses);
    }
    return label;
  }

 private:
  static constexpr size_t kMaxCategoryBytes = 1 << 16;

  [[gnu::cold, gnu::noinline]] Text unknown_category(Strings& strings) const {
    return strings.intern("unknown(" + std::to_string(category_iids[0]) + ")");
  }

  Extras& extra(int list) {
    has_extras = true;
    return extras[list];
  }

  [[gnu::noinline]] Text joined_categories(Trace& trace, uint32_t generation, int& misses) const {
    std::string joined;
    const auto add = [&](Bytes category) {
      if (joined.size() < kMaxCategoryBytes) joined.append(joined.empty() ? "" : ",").append(category);
    };
    for (uint64_t iid : category_iids) {
      if (const Text text = trace.interned_in(generation).categories.get(iid, generation)) add(trace.strings[text]);
      else ++misses;
    }
    for (Bytes category : categories) add(category);
    return joined.empty() ? 0 : trace.strings.intern(joined);
  }
};

}  // namespace scanner
