#include "details.h"

#include <array>
#include <cstdio>

#include "event.h"

namespace scanner {
namespace {

// The arguments of one slice, from its BEGIN and its END.
class Arguments {
 public:
  Arguments(const Trace& trace, AnnotationErrors& errors) : trace_(trace), errors_(errors) {}

  void add(Bytes event, uint32_t generation) {
    generation_ = generation;
    for (Fields field(event); field.next();)
      if (field.id == 4 && !add_named(field.bytes(), "", "", 0)) ++errors_.skipped;
  }

  std::vector<Argument> rows;

 private:
  std::optional<Bytes> look_up(Iids Interned::*iids, uint64_t iid) {
    const Text text = (trace_.interned_in(generation_).*iids).get(iid, generation_);
    if (text) return trace_.annotation_strings[text];
    ++errors_.unknown_iids;
    return std::nullopt;
  }

  bool add_named(Bytes annotation, const std::string& key, const std::string& flat_key, size_t depth) {
    std::optional<Bytes> name;
    if (const uint64_t iid = find(annotation, 1).value) name = look_up(&Interned::annotation_names, iid);
    else if (const Field plain = find(annotation, 10); plain.id) name = plain.bytes();
    if (!name) return false;
    std::string part(*name);
    std::replace_if(part.begin(), part.end(), [](char c) { return c == '.' || c == '[' || c == ']'; }, '_');
    if (depth) part.insert(0, ".");
    return add_value(annotation, key + part, flat_key + part, depth);
  }

  bool add_value(Bytes annotation, const std::string& key, const std::string& flat_key, size_t depth) {
    using Kind = Argument::Kind;
    if (depth == kMaxAnnotationDepth) return false;
    std::array<Field, 18> fields;
    for (Fields field(annotation); field.next();)
      if (field.id < fields.size()) fields[field.id] = field;

    const auto leaf = [&](Kind kind, decltype(Argument::value) value) {
      const auto [entry, is_new] = row_of_.try_emplace(key, rows.size());
      if (is_new) rows.emplace_back();
      rows[entry->second] = {key, flat_key, kind, value};
      ++leaves_;
      return true;
    };
    if (fields[2].id) return leaf(Kind::Bool, int64_t{fields[2].value != 0});
    if (fields[3].id) return leaf(Kind::Uint, fields[3].i64());
    if (fields[4].id) return leaf(Kind::Int, fields[4].i64());
    if (fields[5].id) return leaf(Kind::Real, fields[5].real());
    if (fields[6].id) return leaf(Kind::String, fields[6].bytes());
    if (fields[17].id) {
      const auto text = look_up(&Interned::annotation_texts, fields[17].value);
      return text && leaf(Kind::String, *text);
    }
    if (fields[7].id) return leaf(Kind::Pointer, fields[7].i64());

    const bool is_dictionary = fields[11].id;
    for (Fields item(annotation); item.next();) {
      if (is_dictionary && item.id == 11 && !add_named(item.bytes(), key, flat_key, depth + 1)) return false;
      if (!is_dictionary && item.id == 12 && !add_item(item.bytes(), key, flat_key, depth + 1)) return false;
    }
    leaves_ += is_dictionary;  // it takes its place in an array even when it gives no row
    return true;
  }

  bool add_item(Bytes item, const std::string& key, const std::string& flat_key, size_t depth) {
    size_t& length = array_lengths_[key];
    const size_t leaves = leaves_;
    if (!add_value(item, key + "[" + std::to_string(length) + "]", flat_key, depth)) return false;
    length += leaves_ > leaves;
    return true;
  }

  const Trace& trace_;
  AnnotationErrors& errors_;
  uint32_t generation_ = 0;
  std::map<std::string, size_t> row_of_, array_lengths_;
  size_t leaves_ = 0;
};

int64_t& cell(const Trace& trace, std::vector<int64_t>& column, uint32_t slice) {
  if (column.empty()) column.resize(trace.slice_count, kAbsent);
  return column[slice];
}

bool is_end(Bytes event) { return find(event, 9).u32() == static_cast<uint32_t>(Type::End); }

// The ids in the field that writers use today, or else in its older form.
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

  // Bytes that no other annotation gives.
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

    // A slice's END adds to the set that its BEGIN gave.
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
  std::vector<size_t> first_rows_{0, 0};  // of each set, and of the next
};

}  // namespace

AnnotationColumns read_columns(const Trace& trace, const std::function<bool(uint32_t)>& wanted, const Keys& keys) {
  ColumnBuilder builder(trace, keys);
  trace.annotated.for_each(wanted, [&](const AnnotatedEvents::Event& event) { builder.add(event); });
  return std::move(builder.columns);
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

void read_arguments(const Trace& trace, const std::function<bool(uint32_t)>& wanted,
                    const std::function<void(uint32_t, const std::vector<Argument>&)>& visit) {
  struct Copy {
    uint32_t slice, generation;
    bool is_end;
    std::string bytes;
  };
  std::vector<Copy> chosen;
  trace.annotated.for_each(wanted, [&](const AnnotatedEvents::Event& event) {
    chosen.push_back({event.slice, event.generation, is_end(event.bytes), std::string(event.bytes)});
  });
  std::stable_sort(chosen.begin(), chosen.end(), [](const Copy& a, const Copy& b) {
    return std::tie(a.slice, a.is_end) < std::tie(b.slice, b.is_end);
  });

  AnnotationErrors errors;
  for (auto next = chosen.begin(); next != chosen.end();) {
    const uint32_t slice = next->slice;
    Arguments arguments(trace, errors);
    for (; next != chosen.end() && next->slice == slice; ++next) arguments.add(next->bytes, next->generation);
    if (!arguments.rows.empty()) visit(slice, arguments.rows);
  }
}

AnnotationErrors count_errors(const Trace& trace) {
  AnnotationErrors errors;
  trace.annotated.for_each([](uint32_t) { return true; }, [&](const AnnotatedEvents::Event& event) {
    Arguments(trace, errors).add(event.bytes, event.generation);
  });
  return errors;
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
