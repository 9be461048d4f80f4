#include "details.h"

#include <cstdio>

#include "event.h"

namespace scanner {
namespace {

constexpr size_t kFewestInABatch = 1 << 16, kMostBatches = 16;

// The fields of one annotation, found in one pass.
struct Annotation {
  Bytes bytes;
  uint64_t name_iid = 0;
  std::optional<Bytes> name;
  Field value;  // if there are several values, the kind that the trace processor prefers
  bool is_dictionary = false;

  explicit Annotation(Bytes message) : bytes(message) {
    int best = 0;
    for (Fields field(message); field.next();) {
      const int rank = field.id == 7 ? 1 : field.id == 17 ? 2 : field.id >= 2 && field.id <= 6 ? 9 - field.id : 0;
      if (rank && rank >= best) best = rank, value = field;
      else if (field.id == 1) name_iid = field.value;
      else if (field.id == 10) name = field.bytes();
      else if (field.id == 11) is_dictionary = true;
    }
  }
};

// Collects the arguments of one slice at a time, from its BEGIN and END events.
class Arguments {
 public:
  explicit Arguments(const Trace& trace) : trace_(trace) {}

  void add(Bytes event, uint32_t generation) {
    generation_ = generation;
    for (Fields field(event); field.next();)
      if (field.id == 4 && !add_named(Annotation(field.bytes()), 0, 0)) ++errors.skipped;
  }

  void clear() {
    rows.clear();
    array_lengths_.clear();
  }

  std::vector<Argument> rows;
  AnnotationErrors errors;

 private:
  std::optional<Bytes> look_up(Iids Interned::*iids, uint64_t iid) {
    const Text text = (trace_.interned_in(generation_).*iids).get(iid, generation_);
    if (text) return trace_.annotation_strings[text];
    ++errors.unknown_iids;
    return std::nullopt;
  }

  Text key_of(Bytes name, Text parent) {
    const auto spell = [&] {
      std::string part(name);
      std::replace_if(part.begin(), part.end(), [](char c) { return c == '.' || c == '[' || c == ']'; }, '_');
      return keys_.intern(parent ? keys_[parent] + "." + part : part);
    };
    if (parent) return spell();
    const Text known = names_.intern(name);
    if (known == key_of_name_.size()) key_of_name_.push_back(spell());
    return key_of_name_[known];
  }

  bool add_named(const Annotation& annotation, Text parent, size_t depth) {
    const auto name = annotation.name_iid ? look_up(&Interned::annotation_names, annotation.name_iid) : annotation.name;
    return name && add_value(annotation, key_of(*name, parent), depth);
  }

  bool add_leaf(Text key, Argument::Kind kind, decltype(Argument::value) value) {
    if (key >= row_of_.size()) row_of_.resize(key + 1);
    size_t& row = row_of_[key];  // this may be left over from an earlier slice
    if (row >= rows.size() || rows[row].key_code != key) row = rows.size(), rows.emplace_back();
    rows[row] = {keys_[key], key, kind, value};
    ++leaves_;
    return true;
  }

  bool add_value(const Annotation& annotation, Text key, size_t depth) {
    using Kind = Argument::Kind;
    if (depth == kMaxAnnotationDepth) return false;
    switch (const Field& field = annotation.value; field.id) {
      case 2: return add_leaf(key, Kind::Bool, int64_t{field.value != 0});
      case 3: return add_leaf(key, Kind::Uint, field.i64());
      case 4: return add_leaf(key, Kind::Int, field.i64());
      case 5: return add_leaf(key, Kind::Real, field.real());
      case 6: return add_leaf(key, Kind::String, field.bytes());
      case 7: return add_leaf(key, Kind::Pointer, field.i64());
      case 17: {
        const auto text = look_up(&Interned::annotation_texts, field.value);
        return text && add_leaf(key, Kind::String, *text);
      }
    }
    const bool is_dictionary = annotation.is_dictionary;
    for (Fields item(annotation.bytes); item.next();) {
      if (is_dictionary && item.id == 11 && !add_named(Annotation(item.bytes()), key, depth + 1)) return false;
      if (!is_dictionary && item.id == 12 && !add_item(Annotation(item.bytes()), key, depth + 1)) return false;
    }
    leaves_ += is_dictionary;  // a dictionary takes up an array index even if it is empty
    return true;
  }

  bool add_item(const Annotation& item, Text key, size_t depth) {
    size_t& length = array_lengths_[key];
    const size_t leaves = leaves_;
    if (!add_value(item, keys_.intern(keys_[key] + "[" + std::to_string(length) + "]"), depth)) return false;
    length += leaves_ > leaves;
    return true;
  }

  const Trace& trace_;
  uint32_t generation_ = 0;
  Strings keys_, names_;
  std::vector<Text> key_of_name_{0};
  std::vector<size_t> row_of_;  // by key
  std::map<Text, size_t> array_lengths_;
  size_t leaves_ = 0;
};

int64_t& cell(const Trace& trace, std::vector<int64_t>& column, uint32_t slice) {
  if (column.empty()) column.resize(trace.slice_count, kAbsent);
  return column[slice];
}

bool is_end(Bytes event) { return find(event, 9).u32() == static_cast<uint32_t>(Type::End); }

// Returns an event's flow ids from the current field, or else from the deprecated one.
std::vector<uint64_t> flow_ids(Bytes event, uint64_t current, uint64_t older) {
  std::vector<uint64_t> ids, older_ids;
  for (Fields field(event); field.next();) {
    if (field.id == current) ids.push_back(field.value);
    if (field.id == older) older_ids.push_back(field.value);
  }
  return ids.empty() ? older_ids : ids;
}

template <class Number>
void append_number(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// One annotation's name and value. Dictionaries, arrays and reals have no value here.
struct Plain {
  Bytes name;
  std::optional<Bytes> text;
  std::optional<int64_t> number;
  bool is_pointer = false;

  Plain(const Trace& trace, uint32_t generation, Bytes annotation) {
    const Interned& interned = trace.interned_in(generation);
    for (Fields field(annotation); field.next();) {
      switch (field.id) {
        case 1: name = trace.annotation_strings[interned.annotation_names.get(field.value, generation)]; break;
        case 10: name = field.bytes(); break;
        case 6: text = field.bytes(); break;
        case 17: text = trace.annotation_strings[interned.annotation_texts.get(field.value, generation)]; break;
        case 2: case 3: case 4: case 7: number = field.i64(), is_pointer = field.id == 7; break;
      }
    }
  }

  std::string spelt() const {
    char digits[24];
    if (!text) std::snprintf(digits, sizeof digits, is_pointer ? "0x%llx" : "%lld", static_cast<long long>(*number));
    return std::string(name).append(1, '\0').append(text ? *text : Bytes(digits));
  }

  // Appends a serialisation of this annotation. Different annotations never give the same bytes.
  void append_to(std::string& bytes) const {
    const uint32_t kind = is_pointer + 2 * number.has_value() + 4 * text.has_value();
    append_number(bytes, static_cast<uint32_t>(name.size()) << 3 | kind);
    bytes.append(name);
    if (number) append_number(bytes, *number);
    if (text) append_number(bytes, static_cast<uint32_t>(text->size())), bytes.append(*text);
  }
};

size_t place_of(Bytes key, const std::vector<Bytes>& keys) {
  return std::find(keys.begin(), keys.end(), key) - keys.begin();
}

class ColumnBuilder {
 public:
  ColumnBuilder(const Trace& trace, const Keys& keys) : trace_(trace), keys_(keys) {
    columns.by_slice.resize(keys.by_slice.size());
    columns.by_set.resize(keys.by_set.size(), {kAbsent});
    columns.set_of_slice.resize(trace.slice_count);
  }

  void add(const AnnotatedEvents::Event& event) {
    shared_.clear();
    for (Fields field(event.bytes); field.next();) {
      if (field.id != 4) continue;
      const Plain plain(trace_, event.generation, field.bytes());
      if (plain.number && place_of(plain.name, keys_.ignored) < keys_.ignored.size() && !plain.text) continue;
      const size_t key = plain.number ? place_of(plain.name, keys_.by_slice) : keys_.by_slice.size();
      if (key < keys_.by_slice.size()) cell(trace_, columns.by_slice[key], event.slice) = *plain.number;
      else if (plain.text || plain.number) shared_.push_back(plain);
    }
    if (shared_.empty()) return;

    // The annotations of a slice's END event are added to the set from its BEGIN event.
    int32_t& set = columns.set_of_slice[event.slice];
    likeness_.clear();
    append_number(likeness_, set);
    for (const Plain& plain : shared_) plain.append_to(likeness_);
    const Text known = sets_.intern(likeness_);
    if (known + 1 == first_rows_.size()) add_set(set);
    set = known;
  }

  AnnotationColumns columns;

 private:
  void add_set(int32_t earlier) {
    for (auto& column : columns.by_set) column.push_back(column[earlier]);
    for (size_t row = first_rows_[earlier]; row < first_rows_[earlier + 1]; ++row)
      columns.pairs.push_back(columns.pairs[row]);
    for (const Plain& plain : shared_) {
      const size_t key = plain.number ? place_of(plain.name, keys_.by_set) : keys_.by_set.size();
      if (key < keys_.by_set.size()) columns.by_set[key].back() = *plain.number;
      else columns.pairs.push_back(columns.texts.intern(plain.spelt()));
    }
    columns.sets.resize(columns.pairs.size(), first_rows_.size() - 1);
    first_rows_.push_back(columns.pairs.size());
  }

  const Trace& trace_;
  const Keys& keys_;
  std::vector<Plain> shared_;
  std::string likeness_;
  Strings sets_;
  std::vector<size_t> first_rows_{0, 0};  // the first row of each set, followed by the end
};

}  // namespace

AnnotationColumns read_columns(const Trace& trace, const std::function<bool(uint32_t)>& wanted, const Keys& keys) {
  ColumnBuilder builder(trace, keys);
  trace.annotated.for_each(wanted, [&](const AnnotatedEvents::Event& event) { builder.add(event); });
  return std::move(builder.columns);
}

bool may_have_annotation(const Trace& trace, Bytes name) {
  const Strings& interned = trace.annotation_strings;
  bool found = std::find(interned.begin(), interned.end(), name) != interned.end();
  const auto look = [&](const AnnotatedEvents::Event& event) { found = event.bytes.find(name) != Bytes::npos; };
  trace.annotated.for_each([&](uint32_t) { return !found; }, look);
  return found;
}

std::vector<int64_t> first_flows(const Trace& trace, const std::function<bool(uint32_t)>& wanted) {
  std::vector<int64_t> flows;
  trace.annotated.for_each(wanted, [&](const AnnotatedEvents::Event& event) {
    for (Fields field(event.bytes); field.next();) {
      if (field.id != 36 && field.id != 42 && field.id != 47 && field.id != 48) continue;
      if (int64_t& flow = cell(trace, flows, event.slice); flow == kAbsent) flow = field.i64();
    }
  });
  return flows;
}

std::string flat_key(Bytes key) {
  std::string flat;
  bool in_index = false;
  for (char c : key) {
    if (c == '[' || c == ']') in_index = c == '[';
    else if (!in_index) flat += c;
  }
  return flat;
}

void read_arguments(const Trace& trace, const std::function<bool(uint32_t)>& wanted,
                    const std::function<void(uint32_t, const std::vector<Argument>&)>& visit) {
  struct Copy {
    uint32_t order, generation;  // by slice, and then BEGIN before END
    size_t offset, size;
  };
  std::vector<Copy> chosen;
  Column<char> bytes;
  Arguments arguments(trace);
  // Work in batches, since copying all events at once would take as much memory as the file.
  const size_t batch = std::max(kFewestInABatch, trace.slice_count / kMostBatches + 1);
  for (size_t first = 0; first < trace.slice_count; first += batch) {
    chosen.clear();
    bytes.clear();
    const auto in_batch = [&](uint32_t slice) { return slice - first < batch && wanted(slice); };
    trace.annotated.for_each(in_batch, [&](const AnnotatedEvents::Event& event) {
      chosen.push_back({2 * event.slice + is_end(event.bytes), event.generation, bytes.size(), event.bytes.size()});
      std::copy(event.bytes.begin(), event.bytes.end(), bytes.extend(event.bytes.size()));
    });
    std::stable_sort(chosen.begin(), chosen.end(), [](const Copy& a, const Copy& b) { return a.order < b.order; });

    for (auto next = chosen.begin(); next != chosen.end(); arguments.clear()) {
      const uint32_t slice = next->order / 2;
      for (; next != chosen.end() && next->order / 2 == slice; ++next)
        arguments.add({bytes.begin() + next->offset, next->size}, next->generation);
      if (!arguments.rows.empty()) visit(slice, arguments.rows);
    }
  }
}

ArgumentTable read_argument_table(const Trace& trace) {
  ArgumentTable table;
  const auto add = [&](uint32_t slice, const std::vector<Argument>& arguments) {
    for (const Argument& argument : arguments) {
      if (argument.key_code >= table.keys.size()) table.keys.resize(argument.key_code + 1);
      if (table.keys[argument.key_code].empty()) table.keys[argument.key_code] = argument.key;
      table.slice.push(slice);
      table.key.push(argument.key_code);
      table.kind.push(static_cast<uint8_t>(argument.kind));
      int64_t& value = *table.value.extend(1);
      if (const auto* text = std::get_if<Bytes>(&argument.value)) value = table.texts.intern(*text);
      else if (const auto* real = std::get_if<double>(&argument.value)) std::memcpy(&value, real, sizeof value);
      else value = std::get<int64_t>(argument.value);
    }
  };
  read_arguments(trace, [](uint32_t) { return true; }, add);
  return table;
}

AnnotationErrors count_errors(const Trace& trace) {
  Arguments arguments(trace);
  trace.annotated.for_each([](uint32_t) { return true; }, [&](const AnnotatedEvents::Event& event) {
    arguments.add(event.bytes, event.generation);
    arguments.clear();
  });
  return arguments.errors;
}

Flows read_flows(const Trace& trace, const int64_t* starts, const int64_t* durations) {
  struct Carrier {
    int64_t ts;
    uint64_t id;
    uint32_t slice;
    bool terminates;
  };
  std::vector<Carrier> carriers;
  const auto is_slice = [](uint32_t slice) { return slice != AnnotatedEvents::kSample; };
  trace.annotated.for_each(is_slice, [&](const AnnotatedEvents::Event& event) {
    const int64_t ts = starts[event.slice] + (is_end(event.bytes) ? durations[event.slice] : 0);
    for (uint64_t id : flow_ids(event.bytes, 47, 36)) carriers.push_back({ts, id, event.slice, false});
    for (uint64_t id : flow_ids(event.bytes, 48, 42)) carriers.push_back({ts, id, event.slice, true});
  });
  std::stable_sort(carriers.begin(), carriers.end(), [](const Carrier& a, const Carrier& b) { return a.ts < b.ts; });

  Flows flows;
  std::unordered_map<uint64_t, uint32_t> last_carrier;
  const auto link = [&](uint32_t from, uint32_t to) {
    if (starts[from] > starts[to]) std::swap(from, to);
    flows.emplace_back(from, to);
  };
  for (const auto& [ts, id, slice, terminates] : carriers) {
    if (terminates) {
      if (const auto last = last_carrier.extract(id)) link(last.mapped(), slice);
    } else if (const auto [last, is_new] = last_carrier.try_emplace(id, slice); !is_new) {
      link(std::exchange(last->second, slice), slice);
    }
  }
  return flows;
}

}  // namespace scanner
